"""The verdicts of the real cilium/ebpf and aya, as a guest's first process."""

import corereloc
from corereloc.handoff import vm
from tests.support import guests
from tests.support.loaders import build


def _targets(obj):
    """aya takes from the application what libbpf takes from a section's name."""
    names = {p.name: p.section.name.partition("/")[2].rpartition(":")[2] for p in obj.programs}
    return [f"{program}={target}" for program, target in names.items()]


def real_verdicts(loader, objects, kernel, *, attach=False, inner_maps=None):
    """Return verdicts by object and program, where "" stands for the whole object.

    `inner_maps` gives cilium/ebpf, by the outer map's name, a type number, key size and value size.
    """
    if loader == "libbpf":
        return guests.libbpf_verdicts(objects, kernel, attach=attach)[0]
    contents, job, asked = {"init": build.cilium_program().read_bytes()}, [], []
    if kernel.config:
        contents[f"boot/config-{kernel.release}"] = kernel.config.text.encode()
    modules = guests.needed_modules(objects, kernel, attach, corereloc.Setup(loader=loader))
    for name, binary in vm.module_binaries(kernel, modules).items():
        contents[f"{name}.ko"] = binary
        job.append(f"module\t/{name}.ko")
    job += [f"inner\t{name}\t{shape}" for name, shape in (inner_maps or {}).items()]
    if attach:
        job.append("attach")
    if loader == "aya":
        contents["aya"] = build.aya_program().read_bytes()
        job.append("exec\t/aya")
    for number, obj in enumerate(objects):
        contents[f"{number}.o"] = bytes(obj.data)
        targets = _targets(obj) if loader == "aya" else []
        for name in ["", *(program.name for program in obj.programs)]:
            job.append("\t".join(("load", f"/{number}.o", name, *targets)))
            asked.append((obj.label, name))
    return dict(zip(asked, guests.run_job(kernel, contents, job), strict=True))
