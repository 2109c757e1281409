"""The lists of functions that a kernel treats specially as hooks."""

from corereloc.capabilities.evidence import Level
from corereloc.capabilities.tables import table
from corereloc.recording import one_question

DENIED, NEVER_RETURNING, D_PATH = "denied", "never-returning", "d-path"
MODIFIABLE, NEVER_SLEEPABLE = "modifiable", "never-sleepable"
SLEEPABLE_LSM, DISABLED_LSM = "sleepable-lsm", "disabled-lsm"
BOOLEAN_LSM, UNTRUSTED_LSM = "boolean-lsm", "untrusted-lsm"

# What the kernel calls those that it keeps as sets of BTF ids.
KERNEL_NAMES = {
    DENIED: "btf_id_deny",
    NEVER_RETURNING: "noreturn_deny",
    D_PATH: "btf_allowlist_d_path",
    NEVER_SLEEPABLE: "btf_non_sleepable_error_inject",
    SLEEPABLE_LSM: "sleepable_lsm_hooks",
    DISABLED_LSM: "bpf_lsm_disabled_hooks",
    BOOLEAN_LSM: "bool_lsm_hooks",
    UNTRUSTED_LSM: "untrusted_lsm_hooks",
}
# A later kernel may add any function to these, and a program gains by it.
_PERMISSIONS = (D_PATH, MODIFIABLE, SLEEPABLE_LSM)


@one_question
def is_listed(name: str, function: str, level: Level | None) -> bool | None:
    """An LSM hook goes by its function, such as `bpf_lsm_file_open`."""
    hooks = table("hooks")
    if name not in _PERMISSIONS and function not in hooks.patterns(name):
        return False
    return hooks.answer(name, function, level).is_allowed
