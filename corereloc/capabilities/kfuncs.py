"""Which of vmlinux's kfuncs each kind of program may call, and their flags."""

from corereloc.capabilities.evidence import Level
from corereloc.capabilities.tables import UNKNOWN, Answer, table
from corereloc.recording import one_question

# The kernel's KF_ flags. An answer's detail names those that are set, or is `plain`.
FLAG_BITS = {
    name: 1 << bit
    for bit, name in {
        0: "acquire",
        1: "release",
        2: "ret_null",
        4: "trusted_args",
        5: "sleepable",
        6: "destructive",
        7: "rcu",
        8: "iter_new",
        9: "iter_next",
        10: "iter_destroy",
        11: "rcu_protected",
        16: "implicit_args",
    }.items()
}
# Between two measured series, these kinds' own kfuncs are taken to have been theirs from the start.
# The other kinds were given whole sets of older kfuncs at times that the table does not date.
_FIRST_SERVED = ("tracing", "lsm", "sched_cls", "xdp", "struct_ops", "syscall")
_ANY_KIND = "lwt_in"
# The table has no module's kfuncs. nf_conntrack and nf_nat register theirs for these kinds.
_CONNTRACK_PREFIXES = {"xdp": ("bpf_ct_", "bpf_xdp_ct_"), "sched_cls": ("bpf_ct_", "bpf_skb_ct_")}


@one_question
def offer(kind: str, name: str, level: Level | None) -> Answer:
    kfuncs = table("kfuncs")
    if not kfuncs.has_item(name) or level is None:
        if name.startswith(_CONNTRACK_PREFIXES.get(kind.partition(" ")[0], ())):
            return Answer(is_allowed=True)
        return UNKNOWN
    answer = kfuncs.answer(kind, name, level)
    if answer.is_allowed is False and "sched_ext_ops" in kind:
        # What a scheduler may call depends on the callback, and only two were measured.
        return UNKNOWN
    is_measured = kfuncs.covers(level.series)
    if answer.is_allowed and not (is_measured or kind.startswith(_FIRST_SERVED)):
        is_for_all = kfuncs.answer(_ANY_KIND, name, level).is_allowed
        return answer if is_for_all or kfuncs.was_allowed_before(kind, name, level) else UNKNOWN
    return answer
