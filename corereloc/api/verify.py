"""`corereloc.verify`: what does the real verifier say?"""

import gc
import glob
import threading
from collections.abc import Callable, Iterator
from functools import partial

from corereloc.api import columns
from corereloc.api.application import require_names
from corereloc.api.inputs import KernelSource, Objects, as_set_up, gather, open_kernel
from corereloc.api.objects import Gathered
from corereloc.compare.prediction import with_prediction
from corereloc.errors import CannotAskError, InputError
from corereloc.fleet import threads
from corereloc.fleet.pool import default_workers
from corereloc.handoff import host, qemu
from corereloc.handoff import vm as guests
from corereloc.handoff.dispatch import INTERRUPTED
from corereloc.handoff.request import Handoff
from corereloc.kernel.target import Kernel
from corereloc.loader.choice import load
from corereloc.loader.loaded import LoadedObject
from corereloc.loader.target import Target
from corereloc.model import verdict
from corereloc.model.setup import Setup
from corereloc.model.verdict import Column, Outcome, Report
from corereloc.obj.object import BpfObject
from corereloc.relo.resolver import Resolver
from corereloc.rules import choices, remedies


def verify(
    objects: Objects | Gathered,
    vm: KernelSource | None = None,
    *,
    setup: Setup | None = None,
    whole_log: bool = False,
    test_run: bool = False,
    timeout: float | None = None,
    jobs: int | None = None,
    cache: bool = True,
) -> Report:
    """Load each program on this machine's kernel or, with `vm`, on that kernel in a guest.

    `test_run` also runs each program that loads once, with no input, where its type allows.
    A guest also attaches it. Without `cache`, guests are asked again what they have answered.
    """
    setup, gathered = setup or Setup(), gather(objects)
    opened = gathered.objects
    require_names(opened, setup, gathered.passed_over)
    if vm is not None:
        kernel = open_kernel(vm)
        resolver = Resolver(kernel)
        for obj in opened:
            resolver.require_byte_order(obj)
        guests.require_means(kernel)
        results = in_guests(
            opened,
            [kernel],
            setup,
            jobs,
            whole_log=whole_log,
            test_run=test_run,
            timeout=timeout,
            cache=cache,
        )
        judged = list(filter(None, results))
    else:
        host.privileged_executor()
        target = Target(_running_kernel(setup))
        lacking = host.lacking_capabilities(target.kernel.policy.caps)

        def ask(plans: list[LoadedObject]) -> list[Outcome]:
            handoffs = [Handoff(plan, whole_log=whole_log, test_run=test_run) for plan in plans]
            return list(host.ask(handoffs, jobs or default_workers(), lacking))

        plans = [load(obj, target, setup.for_object(obj.label)) for obj in opened]
        outcomes = [
            _as_chosen(plan, real, None, ask, target, setup, is_one_of_many=len(opened) > 1)
            for plan, real in zip(plans, ask(plans), strict=True)
        ]
        judged = [Column(target.kernel.label, target.kernel.release, tuple(outcomes))]
    return columns.require_checked(columns.report_on(gathered, verdict.VERIFY, judged, setup))


def _as_chosen(
    loaded: LoadedObject,
    real: Outcome,
    predicted: Outcome | None,
    ask: Callable[[list[LoadedObject]], list[Outcome]],
    target: Target,
    setup: Setup,
    *,
    is_one_of_many: bool,
) -> Outcome:
    """Settle each `one_of`, and ask again if its winner could clash with the other programs."""
    own = setup.for_object(loaded.obj.label)
    if loaded.choices and predicted is None:
        from corereloc.rules.checker import Checker

        # A guest does not attach every kind of program, and this machine attaches none.
        alternatives = [glob.escape(name) for names in loaded.choices for name in names]
        chosen = loaded.setup._replace(programs=alternatives)
        predicted = Checker(loaded.obj, chosen).check(target)
    forecasts = choices.forecasts_in(predicted) if predicted else {}
    outcome = choices.finished(loaded, real, forecasts)
    if not outcome.unanswered and (winners := choices.winners_to_load(loaded, outcome)):
        loaded = load(loaded.obj, target, own, winners)
        outcome = choices.finished(loaded, ask([loaded])[0], forecasts)
    return remedies.with_settings(loaded, outcome, is_one_of_many=is_one_of_many)


def _running_kernel(setup: Setup) -> Kernel:
    try:
        kernel = open_kernel()
    except InputError as error:
        raise CannotAskError(error.subject, error.cause, "ask another with --vm KERNEL") from None
    restricted = as_set_up(kernel, setup)
    if restricted.policy.lockdown != kernel.policy.lockdown:
        cause = f"is not locked down for {setup.lockdown}, and corereloc will not change that"
        raise CannotAskError("this machine", cause, "ask in a guest with --vm KERNEL")
    return restricted


def in_guests(
    objects: list[BpfObject],
    kernels: list[columns.Named],
    setup: Setup,
    jobs: int | None,
    *,
    whole_log: bool = False,
    test_run: bool = False,
    timeout: float | None = None,
    cache: bool = True,
    with_misreads: bool = False,
) -> Iterator[Column | None]:
    """`with_misreads` adds all that `check` says, which can take as long as the guests do."""
    predictor = None
    if with_misreads:
        from corereloc.api.predictions import Predictor

        predictor = Predictor(objects, setup, cache)
    stop, jobs = threading.Event(), jobs or default_workers()
    # With fewer kernels than cores, each kernel gets several guests.
    each = max(jobs // max(len(kernels), 1), 1)
    options = guests.Options(each, timeout or qemu.SILENCE_SECONDS, cache)

    def judge(kernel: Kernel) -> list[Outcome]:
        target = Target(as_set_up(kernel, setup))
        image = guests.BootImage(target.kernel)
        if each > 1 and sum(len(obj.code) for obj in objects) > guests.INSTRUCTIONS_PER_GUEST:
            # If every answer is remembered, this is wasted, but only on a core that was idle.
            image.start()

        def hand_off(loaded: LoadedObject) -> Handoff:
            return Handoff(loaded, whole_log=whole_log, test_run=test_run, attach=True)

        def plan(obj: BpfObject) -> Handoff:
            return hand_off(load(obj, target, setup.for_object(obj.label)))

        def ask(plans: list[LoadedObject]) -> list[Outcome]:
            handoffs = list(map(hand_off, plans))
            return guests.Inquiry(target.kernel, handoffs, stop, options, image).outcomes()

        planned = [columns.or_unreadable(partial(plan, obj)) for obj in objects]
        handoffs = [item for item in planned if isinstance(item, Handoff)]
        inquiry = guests.Inquiry(target.kernel, handoffs, stop, options, image)
        try:
            predictions = (
                predictor.predict_all(target, stop) if predictor else [None] * len(objects)
            )
        finally:
            real = iter(inquiry.outcomes())
        outcomes, is_many = [], len(objects) > 1
        for item, predicted in zip(planned, predictions, strict=True):
            if not isinstance(item, Handoff):
                outcomes.append(item)
                continue
            outcome = _as_chosen(
                item.loaded, next(real), predicted, ask, target, setup, is_one_of_many=is_many
            )
            outcomes.append(with_prediction(outcome, predicted) if predicted else outcome)
        return outcomes

    def job(named: columns.Named) -> Column | None:
        if stop.is_set():
            skipped = verdict.unanswered(verdict.CANNOT_ASK, INTERRUPTED)
            return Column(named.label, None, (skipped,) * len(objects))
        column = columns.column_for(named, judge, len(objects))
        if len(kernels) > 1:
            # A kernel's types form cycles, which hold its images too.
            gc.collect()
        return column

    return threads.run_each(job, kernels, jobs, stop)
