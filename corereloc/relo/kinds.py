"""The 13 kinds of relocation, numbered as in `enum bpf_core_relo_kind`."""

(
    BYTE_OFF,
    BYTE_SZ,
    FIELD_EXISTS,
    SIGNED,
    LSHIFT,
    RSHIFT,
    LOCAL_TYPE_ID,
    TARGET_TYPE_ID,
    TYPE_EXISTS,
    TYPE_SIZE,
    ENUMVAL_EXISTS,
    ENUMVAL_VALUE,
    TYPE_MATCHES,
) = range(13)

_NAMES = (
    *("byte_off", "byte_sz", "field_exists", "signed", "lshift_u64", "rshift_u64"),
    *("local_type_id", "target_type_id", "type_exists", "type_size"),
    *("enumval_exists", "enumval_value", "type_matches"),
)

ON_FIELDS = frozenset(range(BYTE_OFF, RSHIFT + 1))
ON_ENUMERATORS = frozenset((ENUMVAL_EXISTS, ENUMVAL_VALUE))
ON_TYPES = frozenset((LOCAL_TYPE_ID, TARGET_TYPE_ID, TYPE_EXISTS, TYPE_SIZE, TYPE_MATCHES))
# Questions with a yes or no answer.
GUARDS = frozenset((FIELD_EXISTS, TYPE_EXISTS, TYPE_MATCHES, ENUMVAL_EXISTS))
# With no match in the target these become 0, and all others are poisoned.
ZERO_IF_ABSENT = ON_TYPES | GUARDS


def name(kind: int) -> str:
    return _NAMES[kind] if kind < len(_NAMES) else "unknown"
