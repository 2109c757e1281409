"""Asks a kernel in guests: a few boots for all the objects, and none if nothing has changed."""

import contextlib
import marshal
import threading
import zlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from corereloc.capabilities.architecture import architecture_of
from corereloc.errors import CannotAskError
from corereloc.handoff import executor, guest, initramfs, qemu, userspace
from corereloc.handoff.dispatch import Answer, Dispatch, LostError, Task
from corereloc.handoff.memory import Memory, digest
from corereloc.handoff.request import Handoff
from corereloc.handoff.verdicts import outcome_of
from corereloc.kernel.target import Kernel
from corereloc.model.privileges import NO_LOCKDOWN
from corereloc.model.verdict import Outcome

if TYPE_CHECKING:
    from corereloc.handoff.messages import Reply, Request
    from corereloc.kernel.live import Observation

# One more guest pays for its boot from about this many instructions to verify.
INSTRUCTIONS_PER_GUEST = 25_000
# Loading and attaching even the smallest program takes as long as this many instructions do.
_INSTRUCTIONS_PER_PROGRAM = 1000


class Options(NamedTuple):
    # The most guests to run at once.
    guests: int = 1
    silence: float = qemu.SILENCE_SECONDS
    recall: bool = True


def require_means(kernel: Kernel) -> None:
    """Fail before any work if this machine can run no guest of a kernel's architecture."""
    if (architecture := architecture_of(kernel.btf)) in userspace.ARCHITECTURES:
        qemu.require_qemu(architecture)
        initramfs.require_runtime(architecture)


def module_binaries(kernel: Kernel, wanted: Sequence[str]) -> dict[str, bytes]:
    if not (wanted and kernel.modules):
        return {}
    return kernel.modules.binaries(kernel.modules.load_order(list(wanted)))


def boot_options(kernel: Kernel) -> str:
    """Return what makes a guest's policy that of the kernel as it was described to us."""
    policy, options = kernel.policy, []
    # A config that was given by hand may differ from the one that is built in.
    if kernel.extras.kconfig and policy.lsms:
        options.append("lsm=" + ",".join(filter(str.isidentifier, policy.lsms)))
    if policy.lockdown != NO_LOCKDOWN:
        options.append(f"lockdown={policy.lockdown}")
    return " ".join(options)


class Session:
    """One guest that has started, with the requests in its file system."""

    def __init__(self, machine: qemu.Guest, silence: float) -> None:
        self._machine = machine
        self._silence = silence
        self._pending = bytearray()
        self._unpacker = zlib.decompressobj()
        _, self.lockdown = self._receive()

    def _receive(self) -> tuple[Any, ...]:
        pending = self._pending
        try:
            while len(pending) < 4 or len(pending) < (end := 4 + int.from_bytes(pending[:4])):
                pending += self._unpacker.decompress(self._machine.read(self._silence))
            message: tuple[Any, ...] = marshal.loads(pending[4:end])
        except (ValueError, EOFError, TypeError, zlib.error):
            raise LostError("the guest's answer is garbled") from None
        del pending[:end]
        return message

    def give(self, task: Task) -> None:
        self._machine.write(guest.frame(guest.RUN, *task))

    def replies(self) -> Iterator[Any]:
        while (message := self._receive())[0] != guest.DONE:
            yield message[1]

    def observe(self) -> "Observation":
        self._machine.write(guest.frame(guest.OBSERVE))
        observations: list[Observation] = list(self.replies())
        return observations[0]


class BootImage:
    """Unpacking takes as long as preparing a large object does, so it can be started ahead."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._unpacking: Future[qemu.MemoryFile] | None = None

    def start(self) -> "Future[qemu.MemoryFile]":
        if self._unpacking is None:
            # A kernel's parts are read by one thread only.
            _ = self._kernel.config, qemu.may_boot(self._kernel) and self._kernel.boot_image
            other = ThreadPoolExecutor(1)
            self._unpacking = other.submit(lambda: qemu.MemoryFile(qemu.boot_image(self._kernel)))
            other.shutdown(wait=False)
        return self._unpacking


class Launcher:
    """Starts any number of guests that are alike."""

    def __init__(
        self,
        kernel: Kernel,
        requests: Sequence["Request | None"],
        modules: Sequence[str],
        stop: threading.Event,
        silence: float = qemu.SILENCE_SECONDS,
        image: BootImage | None = None,
    ) -> None:
        unpacking, architecture = (image or BootImage(kernel)).start(), architecture_of(kernel.btf)
        can_boot = architecture in userspace.ARCHITECTURES
        runtime = initramfs.runtime(architecture) if can_boot else b""
        job = marshal.dumps((list(module_binaries(kernel, modules).items()), list(requests)), 4)
        self._files = qemu.MemoryFile(runtime, initramfs.archive({guest.JOB[1:]: job}))
        self._image = unpacking.result()
        self._options = f"{boot_options(kernel)} {initramfs.COMMAND_LINE}"
        self._lockdown = kernel.policy.lockdown
        self._stop = stop
        self._silence = silence

    @contextlib.contextmanager
    def start(self) -> Iterator[Session]:
        with qemu.Guest(self._image, self._files, self._options, self._stop) as machine:
            session = Session(machine, self._silence)
            if self._lockdown not in (NO_LOCKDOWN, session.lockdown):
                cause = f"the kernel cannot be locked down for {self._lockdown}"
                raise LostError(cause, remedy="it needs CONFIG_SECURITY_LOCKDOWN_LSM")
            yield session


def run_requests(
    kernel: Kernel, requests: Sequence["Request"], modules: Sequence[str] = ()
) -> Iterator[list["Reply"]]:
    """Yield the replies to each request, from one guest that has loaded these modules."""
    stop = threading.Event()
    steps = [executor.steps_of(request) for request in requests]
    tasks = [Task(number, step) for number, own in enumerate(steps) for step in own]
    dispatch = Dispatch(tasks, Launcher(kernel, requests, modules, stop).start, 1, stop)
    try:
        answers = dispatch.answers()
    finally:
        stop.set()
    if loss := next((answer.loss for answer in answers.values() if answer.loss), None):
        raise CannotAskError(kernel.label, loss.cause, loss.remedy)
    for number, own in enumerate(steps):
        replies = [reply for step in own for reply in answers[Task(number, step)].replies]
        # Every step tells of a map that cannot be made.
        yield [reply for reply in replies if reply["stage"] == "map"][:1] or replies


class Inquiry:
    """Some objects on their way through guests. They work while the caller does something else."""

    def __init__(
        self,
        kernel: Kernel,
        handoffs: list[Handoff],
        stop: threading.Event,
        options: Options,
        image: BootImage,
    ) -> None:
        self._kernel = kernel
        self._image = image
        self._handoffs = handoffs
        self._stop = stop
        self._options = options
        self._answers: list[dict[int, Answer]] = [{} for _ in handoffs]
        self._finish_round = self._start_round()

    @cached_property
    def _memories(self) -> list[Memory | None]:
        kernel = self._kernel
        machine = digest(kernel.boot_image, boot_options(kernel))
        return [
            Memory(handoff, machine, module_binaries(kernel, handoff.modules))
            if handoff.request
            else None
            for handoff in self._handoffs
        ]

    def _missing(self) -> list[Task]:
        """Recall what can be recalled, and return the rest: an object's longest steps first."""
        tasks = []
        for number, (handoff, known) in enumerate(zip(self._handoffs, self._answers, strict=True)):
            if self._options.recall and (memory := self._memories[number]):
                known |= memory.recall(known)
            tasks += [Task(number, step) for step in handoff.steps if step not in known]
        return tasks

    def _start_round(self) -> Callable[[], dict[Task, Answer]]:
        tasks = self._missing()
        if not tasks:
            return dict
        asked = {task.request for task in tasks}
        requests = [h.request if n in asked else None for n, h in enumerate(self._handoffs)]
        modules = [name for number in sorted(asked) for name in self._handoffs[number].modules]
        try:
            launcher = Launcher(
                self._kernel, requests, modules, self._stop, self._options.silence, self._image
            )
        except CannotAskError as error:
            subject = "the kernel" if error.subject == self._kernel.label else error.subject
            loss = LostError(f"{subject} {error.cause}", remedy=error.remedy)
            return lambda: dict.fromkeys(tasks, Answer([], loss))
        work = sum(
            self._handoffs[task.request].instructions(task.step) + _INSTRUCTIONS_PER_PROGRAM
            for task in tasks
        )
        guests = min(self._options.guests, 1 + work // INSTRUCTIONS_PER_GUEST)
        return Dispatch(tasks, launcher.start, guests, self._stop).answers

    def outcomes(self) -> list[Outcome]:
        """If a guest is lost, only the step that it was on goes without an answer."""
        for each in filter(None, self._memories):
            each.prepare()
        fresh = self._finish_round()
        while fresh:
            for task, answer in fresh.items():
                self._answers[task.request][task.step] = answer
            for number in {task.request for task in fresh}:
                if memory := self._memories[number]:
                    steps = {task.step for task in fresh if task.request == number}
                    memory.keep(self._answers[number], steps)
            # If the kernel refused an object's BTF, what was recalled of it is withdrawn.
            fresh = self._start_round()()
        return list(map(outcome_of, self._handoffs, self._answers))
