"""Real libbpf's verdicts, from the reference program running as a guest's first process."""

import hashlib
import threading
from typing import NamedTuple

import corereloc
from corereloc.capabilities.architecture import architecture_of
from corereloc.handoff import initramfs, qemu, vm
from corereloc.handoff.dispatch import LostError
from corereloc.handoff.request import Handoff
from corereloc.loader.choice import load
from corereloc.loader.target import Target
from tests.support import corpus, libbpf

LIBBPF = corereloc.Setup(loader="libbpf")


class Truth(NamedTuple):
    # `loads`, `fails`, or `lost` if the guest did not survive the load.
    verdict: str
    said: str
    # `attaches`, `refused`, or empty if it was not tried.
    attached: str


def needed_modules(objects, kernel, attach=False, setup=LIBBPF):
    target = Target(kernel)
    plans = (load(obj, target, setup) for obj in objects)
    return [name for loaded in plans for name in Handoff(loaded, attach=attach).modules]


def _said(image, files, options):
    text = b""
    try:
        for chunk in qemu.run(image, files, options, threading.Event(), 180):
            text += chunk
            if text.endswith(b"\ndone\n"):
                break
    except LostError as loss:
        if not text:
            raise
        return text[: text.rfind(b"\n") + 1] + f"\t\tlost\t{loss.cause}\t\n".encode()
    return text


def run_job(kernel, contents, job, *, is_stored=True):
    """Return a verdict for each `load` in a job. After a lost guest, a new one goes on."""
    image, options = qemu.boot_image(kernel), vm.boot_options(kernel)
    files = initramfs.archive(contents | {"job": "".join(f"{line}\n" for line in job).encode()})
    if is_stored:
        # The same guest gives the same answers, and both `verify` and `check` are held to them.
        stamp = hashlib.sha256(image + files + options.encode()).hexdigest()[:16]
        folder = corpus.stored(
            f"truth-{stamp}", lambda at: (at / "text").write_bytes(_said(image, files, options))
        )
        text = (folder / "text").read_bytes()
    else:
        text = _said(image, files, options)
    lines = text.decode().removesuffix("done\n").splitlines()
    truths = [Truth(*line.split("\t")[2:]) for line in lines]
    loads = [at for at, line in enumerate(job) if line.startswith("load\t")]
    if len(truths) < len(loads):
        answered = set(loads[: len(truths)])
        rest = [line for at, line in enumerate(job) if at not in answered]
        truths += run_job(kernel, contents, rest, is_stored=is_stored)
    return truths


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
    is_arm64 = architecture_of(kernel.btf) == "arm64"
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
    verdicts, truths = [{} for _ in custom_btfs], run_job(kernel, contents, job, is_stored=keep_btf)
    for (variant, label, name), truth in zip(asked, truths, strict=True):
        verdicts[variant][label, name] = truth
    return verdicts


def by_program(report):
    """Our verdicts, under the same keys."""
    return {
        (cell.object, name): verdict
        for cell in report.cells
        for name, verdict in [("", cell.verdict), *((p.name, p.verdict) for p in cell.programs)]
    }
