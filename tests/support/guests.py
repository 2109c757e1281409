"""Real libbpf's verdicts, from the reference program running as a guest's first process."""

import hashlib
import threading
from typing import NamedTuple

import corereloc
from corereloc.handoff import initramfs, qemu, vm
from corereloc.handoff.request import Handoff
from corereloc.loader.choice import load
from corereloc.loader.target import Target
from tests.support import corpus, libbpf

LIBBPF = corereloc.Setup(loader="libbpf")


class Truth(NamedTuple):
    verdict: str
    said: str
    # `attaches`, `refused`, or empty if it was not tried.
    attached: str


def needed_modules(objects, kernel, attach=False, setup=LIBBPF):
    target = Target(kernel)
    plans = (load(obj, target, setup) for obj in objects)
    return [name for loaded in plans for name in Handoff(loaded, attach=attach).modules]


def boot(image, files, options):
    text = b""
    for chunk in qemu.run(image, files, options, threading.Event(), 300):
        text += chunk
        if text.endswith(b"\ndone\n"):
            break
    return text


def libbpf_verdicts(
    objects,
    kernel,
    *,
    custom_btfs=(None,),
    keep_btf=True,
    whole=True,
    alone=True,
    attach=False,
    capabilities=None,
    modules=None,
):
    """Return, for each custom BTF, verdicts by object and program. "" stands for the whole object.

    The guest has the modules that our own would have. `capabilities` is a mask of those to keep.
    """
    image, options = qemu.boot_image(kernel), vm.boot_options(kernel)
    is_arm64 = qemu.architecture_of_image(image) == "arm64"
    contents = {"init": (libbpf.arm64_program() if is_arm64 else libbpf.program()).read_bytes()}
    if kernel.config:
        contents[f"boot/config-{kernel.release}"] = kernel.config.text.encode()
    job, asked = ["keep-btf"] if keep_btf else [], []
    modules = needed_modules(objects, kernel, attach) if modules is None else modules
    for name, binary in vm.module_binaries(kernel, modules).items():
        contents[f"{name}.ko"] = binary
        job.append(f"module\t/{name}.ko")
    if attach:
        job.append("attach")
    if capabilities is not None:
        job.append(f"capabilities\t{capabilities}")
    for variant, btf in enumerate(custom_btfs):
        if btf:
            contents[f"{variant}.btf"] = btf
            job.append(f"custom\t/{variant}.btf")
        for number, obj in enumerate(objects):
            contents[f"{number}.o"] = bytes(obj.data)
            names = [program.name for program in obj.programs if alone]
            for name in ["", *names] if whole else names:
                job.append(f"load\t/{number}.o\t{name}")
                asked.append((variant, obj.label, name))
    contents["job"] = "".join(f"{line}\n" for line in job).encode()
    files = initramfs.archive(contents)
    if keep_btf:
        # The same guest gives the same answers, and both `verify` and `check` are held to them.
        stamp = hashlib.sha256(image + files + options.encode()).hexdigest()[:16]
        folder = corpus.stored(
            f"truth-{stamp}", lambda at: (at / "text").write_bytes(boot(image, files, options))
        )
        text = (folder / "text").read_bytes()
    else:
        text = boot(image, files, options)
    verdicts = [{} for _ in custom_btfs]
    for (variant, label, name), line in zip(asked, text.decode().splitlines()[:-1], strict=True):
        verdicts[variant][label, name] = Truth(*line.split("\t")[2:])
    return verdicts


def by_program(report):
    """Our verdicts, under the same keys."""
    return {
        (cell.object, name): verdict
        for cell in report.cells
        for name, verdict in [("", cell.verdict), *((p.name, p.verdict) for p in cell.programs)]
    }
