"""Asks real kernels which helpers each kind of program may call, which no BTF tells.

python -m scripts.measure_helpers > kernels/helpers.json
"""

import json
import marshal
import re
import threading
from concurrent.futures import ThreadPoolExecutor

from corereloc.handoff import guest, initramfs, qemu, vm
from corereloc.kernel.features import Features
from corereloc.loader import abi, attach
from corereloc.loader.sections import hook_for
from corereloc.obj import insn
from tests.support import corpus

SECTIONS = """
    socket kprobe uprobe.s tp raw_tp raw_tp.w perf_event tc action xdp lwt_in lwt_out lwt_xmit
    sockops sk_skb sk_msg sk_reuseport sk_lookup flow_dissector cgroup_skb/ingress
    cgroup/sock_create
    cgroup/post_bind4 cgroup/sysctl cgroup/getsockopt cgroup/setsockopt cgroup/dev cgroup/bind4
    cgroup/connect4 cgroup/sendmsg4 syscall netfilter tp_btf/sched_switch fentry/vfs_read
    fexit/vfs_read iter/task lsm/file_open lsm.s/file_open
""".split()  # noqa: SIM905
REFUSAL = re.compile(r"unknown func \w+#|cannot use helper")


def request_for(hook, kernel, helpers):
    target = (
        attach.find_target(hook, "", kernel, Features(kernel)) if hook.needs_btf_target else None
    )
    shared = {
        "type": abi.PROGRAM_TYPES.index(hook.program_type),
        "attach_type": abi.ATTACH_TYPES.index(hook.attach_type) if hook.attach_type else 0,
        "flags": hook.flags,
        "target": target.id if target else 0,
        "module": None,
        **dict.fromkeys(("functions", "lines"), b""),
        **{key: [] for key in ("maps", "module_symbols", "module_calls", "addresses")},
    }
    calls = {n: insn.pack([insn.make(insn.CALL, imm=n), insn.make(insn.EXIT)]) for n in helpers}
    return {
        "alone": [shared | {"name": str(number), "code": code} for number, code in calls.items()],
        "btf": b"",
        "needs_btf": False,
        "license": b"GPL",
        "kernel_version": 0,
        "maps": [],
        "together": [],
        "whole_log": True,
        "test_run": False,
    }


def measure(name):
    kernel = corpus.kernel(name)
    helpers = [number for number in Features(kernel).enumerators("bpf_func_id") if number]
    hooks = list(map(hook_for, SECTIONS))
    job = marshal.dumps(([], [request_for(hook, kernel, helpers) for hook in hooks]))
    files = initramfs.runtime() + initramfs.archive({guest.JOB.lstrip("/"): job})
    messages = vm.messages(
        qemu.run(qemu.boot_image(kernel), files, initramfs.COMMAND_LINE, threading.Event())
    )
    refused = {}
    for hook in hooks:
        replies = []
        while (message := next(messages))[0] != guest.OBJECT_DONE:
            replies += message[1:]
        # With no instruction in the log, the kernel lacks this kind of program.
        if any("0: (85)" in reply["log"] for reply in replies):
            refused[hook.kind] = {int(r["name"]) for r in replies if REFUSAL.search(r["log"])}
    # What no kind may call was left out by this build's config, and another build may have it.
    nowhere = set.intersection(*refused.values())
    return ".".join(map(str, Features(kernel).series)), {
        "helpers": f"{sum(1 << number for number in set(helpers) - nowhere):x}",
        "refused": {
            kind: f"{sum(1 << n for n in found - nowhere):x}" for kind, found in refused.items()
        },
    }


if __name__ == "__main__":
    corpus.use_store()
    with ThreadPoolExecutor(2) as pool:
        measured = dict(pool.map(measure, corpus.CLOUD_KERNELS))
    names = Features(corpus.kernel("debian-newest")).enumerators("bpf_func_id")
    listed = " ".join(names[number].removeprefix("BPF_FUNC_") for number in sorted(names))
    print(json.dumps({"names": listed, "kernels": measured}, indent=1))
