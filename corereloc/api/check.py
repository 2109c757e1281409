"""`corereloc.check`: will it load, and will it read the right data?"""

from collections.abc import Callable
from functools import partial

from corereloc.api import columns
from corereloc.api.application import require_names
from corereloc.api.inputs import KernelSource, Objects, as_set_up, gather, open_kernel
from corereloc.api.objects import Gathered
from corereloc.errors import InputError
from corereloc.fleet import pool
from corereloc.kernel.target import Kernel
from corereloc.loader.target import Target
from corereloc.model.setup import Setup
from corereloc.model.verdict import CHECK, Column, Outcome, Report
from corereloc.obj.object import BpfObject
from corereloc.recording import Answers
from corereloc.rules.checker import Checker
from corereloc.rules.reuse import Reuser

# A few programs take most of an object's time, so more would only cost memory.
_MOST_WORKERS = 8
_SMALL_OBJECT_INSTRUCTIONS = 20_000


def _is_ready_to_share(kernel: Kernel) -> bool:
    """Workers would each read the modules for themselves."""
    try:
        return kernel.modules is None or kernel.modules.is_indexed
    except InputError:
        return False


def _on_one_kernel(
    objects: list[BpfObject],
    kernel: Kernel,
    setup: Setup,
    jobs: int | None,
    judge: Callable[[Checker], Outcome],
) -> list[Outcome]:
    """Workers share out the small objects, and then each large object's programs."""
    workers = jobs or min(pool.default_workers(), _MOST_WORKERS)
    is_ready = partial(_is_ready_to_share, kernel)
    spread = partial(pool.map_sharing_if_slow, workers=workers, is_ready=is_ready)

    def outcome(obj: BpfObject) -> Outcome:
        own, is_many = setup.for_object(obj.label), len(objects) > 1
        return judge(Checker(obj, own, is_one_of_many=is_many, spread=spread))

    small = [obj for obj in objects if len(obj.code) <= _SMALL_OBJECT_INSTRUCTIONS]
    found = dict(zip(small, spread(outcome, small), strict=True))
    return [found.get(obj) or outcome(obj) for obj in objects]


def _on_each_of_many(objects: list[BpfObject], setup: Setup) -> columns.Judge:
    is_many, reuser = len(objects) > 1, Reuser(objects)
    checkers = [Checker(o, setup.for_object(o.label), is_one_of_many=is_many) for o in objects]

    def judge(kernel: Kernel) -> list[Outcome]:
        answers = Answers(Target(as_set_up(kernel, setup)))
        return [
            columns.or_unreadable(partial(reuser.outcome, each.check, answers)) for each in checkers
        ]

    return judge


def checking(
    objects: list[BpfObject], setup: Setup, kernels: int, jobs: int | None = 1
) -> columns.Judge:
    """One kernel has all the `jobs` for its objects. Several share their outcomes instead."""

    def on_the_only(kernel: Kernel) -> list[Outcome]:
        target = Target(as_set_up(kernel, setup))

        def judge(checker: Checker) -> Outcome:
            return columns.or_unreadable(partial(checker.check, target))

        return _on_one_kernel(objects, target.kernel, setup, jobs, judge)

    return on_the_only if kernels == 1 else _on_each_of_many(objects, setup)


def check(
    objects: Objects | Gathered,
    kernel: KernelSource | None = None,
    *,
    setup: Setup | None = None,
    jobs: int | None = None,
) -> Report:
    """Predict each program's verdict, and find misreads, by default on the running kernel."""
    gathered, setup = gather(objects), setup or Setup()
    opened = gathered.objects
    require_names(opened, setup, gathered.passed_over)
    target = Target(as_set_up(open_kernel(kernel), setup))
    outcomes = tuple(
        _on_one_kernel(opened, target.kernel, setup, jobs, lambda checker: checker.check(target))
    )
    column = Column(target.kernel.label, target.kernel.release, outcomes)
    return columns.require_checked(columns.report_on(gathered, CHECK, [column], setup))
