"""Which helpers a kernel has, which kinds of program may call each, and with what."""

from functools import cache
from typing import NamedTuple

from corereloc.capabilities.evidence import NEWEST_SERIES, Evidence, Level
from corereloc.capabilities.helper_names import NAMES, NUMBERS, SINCE
from corereloc.capabilities.row import series_of
from corereloc.capabilities.tables import table
from corereloc.model.privileges import CONFIDENTIALITY, NO_LOCKDOWN
from corereloc.recording import one_question

# Before these four came, one helper read both kernel and user memory, and another both strings.
OLDER_READS = {
    "probe_read_user": "probe_read",
    "probe_read_kernel": "probe_read",
    "probe_read_user_str": "probe_read_str",
    "probe_read_kernel_str": "probe_read_str",
}
# Helpers that a distribution may well leave out, with the option that each needs.
OPTIONS = {
    "override_return": "CONFIG_BPF_KPROBE_OVERRIDE",
    "skb_get_xfrm_state": "CONFIG_XFRM",
    "skb_cgroup_classid": "CONFIG_CGROUP_NET_CLASSID",
    **{
        f"tcp_raw_{verb}_syncookie_ipv{version}": "CONFIG_SYN_COOKIES"
        for verb in ("gen", "check")
        for version in "46"
    },
    **{
        f"lwt_seg6_{verb}": "CONFIG_IPV6_SEG6_BPF"
        for verb in ("store_bytes", "adjust_srh", "action")
    },
}


class ValueType(NamedTuple):
    """An argument or a result, in the kernel's words of 6.12 without their prefixes."""

    # Such as `ptr_to_mem`, `const_size` or `integer`.
    base: str
    # Such as `maybe_null`, `uninit`, `rdonly`, `write`, `fixed_size` or `release`.
    flags: frozenset[str]
    # The bytes of a `fixed_size` pointer, or the struct of a BTF id.
    detail: str = ""


class Prototype(NamedTuple):
    # Of `gpl_only`, `packet` (it takes pointers to one), `might_sleep` and `restricted` (to hooks).
    traits: frozenset[str]
    result: ValueType
    arguments: tuple[ValueType, ...]


class Offer(NamedTuple):
    is_allowed: bool | None
    # One, or two where the measured kernels on either side differ. None if it is never allowed.
    prototypes: tuple[Prototype, ...]
    allowed_by: str | None


@cache
def _prototype(text: str) -> Prototype:
    traits, _, words = text.partition(":")
    types = []
    for word in words.split():
        named, *flags = word.split("+")
        base, _, detail = named.partition(":")
        types.append(ValueType(base, frozenset(flags), detail))
    return Prototype(frozenset(traits.split()), types[0], tuple(types[1:]))


@one_question
@cache
def offer(kind: str, number: int, level: Level | None) -> Offer:
    """Tell what a kind of program may do with a helper that the kernel has."""
    if number not in NAMES:
        return Offer(None, (), None)
    is_allowed, details, allowed_by = table("helpers").answer(kind, NAMES[number], level)
    return Offer(is_allowed, tuple(map(_prototype, details)), allowed_by)


def _is_implemented(name: str, evidence: Evidence) -> bool | None:
    """A helper's address is taken, so BTF that lists functions has its function."""
    if evidence.shows_any((f"bpf_{name}()", f"____bpf_{name}()", f"typedef btf_bpf_{name}")):
        return True
    return False if evidence.shows("bpf_map_lookup_elem()") else None


@one_question
def is_in_source(number: int, evidence: Evidence) -> bool | None:
    """A vendor that takes in a later helper fills the numbers before it with placeholders."""
    name, level = NAMES.get(number), evidence.level
    if name is None:
        return None if level is None or level.series > NEWEST_SERIES else False
    is_declared = evidence.shows(f"bpf_func_id.BPF_FUNC_{name}")
    if is_declared is False or level is None:
        return is_declared
    if level.series >= series_of(SINCE[name]):
        return True
    if is_declared and evidence.is_complete:
        return _is_implemented(name, evidence)
    return bool(is_declared)


@one_question
def is_built(number: int, evidence: Evidence) -> bool | None:
    name = NAMES.get(number, "")
    if name not in OPTIONS:
        return True
    is_set = evidence.is_set(OPTIONS[name])
    if is_set is None and evidence.is_complete:
        return _is_implemented(name, evidence)
    return is_set is not False


@one_question
def as_loaded(number: int, evidence: Evidence, lockdown: str = NO_LOCKDOWN) -> int:
    """Return the helper that a loader calls in place of a read that the kernel lacks.

    libbpf tells by trying `bpf_probe_read_kernel`, so lockdown misleads it about all four.
    """
    older = OLDER_READS.get(NAMES.get(number, ""))
    if older and (lockdown == CONFIDENTIALITY or is_in_source(number, evidence) is False):
        return NUMBERS[older]
    return number


def prototypes_of(number: int) -> list[Prototype]:
    """Return each prototype that a helper has had, in any kernel and kind of program."""
    return list(map(_prototype, table("helpers").details_of(NAMES.get(number, ""))))


def is_gpl_only(offered: Offer, number: int) -> bool | None:
    """Where nothing is known of the kernel, go by all the prototypes that the helper has had."""
    known = offered.prototypes or prototypes_of(number)
    answers = {"gpl_only" in prototype.traits for prototype in known}
    return None if len(answers) > 1 else True in answers
