"""The flags that a kernel lets each type of map have."""

from corereloc.capabilities.evidence import Evidence
from corereloc.capabilities.row import series_of
from corereloc.capabilities.rows.maps import SAMPLES
from corereloc.capabilities.tables import table
from corereloc.recording import one_question

# By bit, each with the upstream release that brought it.
FLAGS = {
    0: ("BPF_F_NO_PREALLOC", "4.6"),
    1: ("BPF_F_NO_COMMON_LRU", "4.10"),
    2: ("BPF_F_NUMA_NODE", "4.14"),
    3: ("BPF_F_RDONLY", "4.15"),
    4: ("BPF_F_WRONLY", "4.15"),
    5: ("BPF_F_STACK_BUILD_ID", "4.17"),
    6: ("BPF_F_ZERO_SEED", "5.0"),
    7: ("BPF_F_RDONLY_PROG", "5.2"),
    8: ("BPF_F_WRONLY_PROG", "5.2"),
    9: ("BPF_F_CLONE", "5.4"),
    10: ("BPF_F_MMAPABLE", "5.5"),
    11: ("BPF_F_PRESERVE_ELEMS", "5.10"),
    12: ("BPF_F_INNER_MAP", "5.10"),
    17: ("BPF_F_SEGV_ON_FAULT", "6.9"),
    18: ("BPF_F_NO_USER_CONV", "6.9"),
    19: ("BPF_F_RB_OVERWRITE", "6.19"),
}

# The wide table leaves out the maps that need types or an inner map. These have never changed.
_BITS_BY_TYPE = {
    **dict.fromkeys(("sk_storage", "inode_storage", "task_storage", "cgrp_storage"), (0, 9)),
    "array_of_maps": (2, 3, 4),
    "hash_of_maps": (0, 2, 3, 4, 6, 7, 8),
}


def flag_name(bit: int) -> str:
    return FLAGS[bit][0] if bit in FLAGS else f"{1 << bit:#x}"


def required_flags(map_type: str) -> int:
    return SAMPLES[map_type].flags if map_type in SAMPLES else 0


@one_question
def accepts(map_type: str, bit: int, evidence: Evidence) -> bool | None:
    level = evidence.level
    if required_flags(map_type) & (1 << bit):
        return True
    if level and bit in FLAGS and level.series < series_of(FLAGS[bit][1]):
        return False
    if map_type in _BITS_BY_TYPE and bit in FLAGS:
        return bit in _BITS_BY_TYPE[map_type]
    return table("map-flags").answer(map_type, str(bit), level).is_allowed
