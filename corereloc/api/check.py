"""`corereloc.check`: will it load, and will it read the right data?"""

from functools import partial

from corereloc.api import columns
from corereloc.api.application import require_names
from corereloc.api.inputs import KernelSource, Objects, as_set_up, gather, open_kernel
from corereloc.api.objects import Gathered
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


def checker_for(
    obj: BpfObject, objects: list[BpfObject], setup: Setup, jobs: int | None = 1
) -> Checker:
    """Other `jobs` are for a single kernel: the walks that workers make are not kept."""
    workers = jobs or min(pool.default_workers(), _MOST_WORKERS)
    spread = partial(pool.map_sharing_if_slow, workers=workers)
    own = setup.for_object(obj.label)
    return Checker(obj, own, is_one_of_many=len(objects) > 1, spread=spread)


def checking(
    objects: list[BpfObject], setup: Setup, kernels: int, jobs: int | None = 1
) -> columns.Judge:
    """One kernel has all the `jobs` for its programs. Several share their outcomes instead."""
    checkers = [checker_for(obj, objects, setup, jobs if kernels == 1 else 1) for obj in objects]
    reuser = Reuser(objects)

    def judge(kernel: Kernel) -> list[Outcome]:
        target = Target(as_set_up(kernel, setup))
        if kernels == 1:
            return [columns.or_unreadable(partial(each.check, target)) for each in checkers]
        answers = Answers(target)
        return [
            columns.or_unreadable(partial(reuser.outcome, each.check, answers)) for each in checkers
        ]

    return judge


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
    outcomes = tuple(checker_for(obj, opened, setup, jobs).check(target) for obj in opened)
    column = Column(target.kernel.label, target.kernel.release, outcomes)
    return columns.require_checked(columns.report_on(gathered, CHECK, [column], setup))
