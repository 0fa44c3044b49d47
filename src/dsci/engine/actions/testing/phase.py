"""The step for one test phase, and its verdict."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from dsci.engine.actions.testing.attempts import Attempts
from dsci.engine.actions.testing.command import (
    confine_settings,
    pytest_command,
    random_seed,
    test_variables,
    workers_for,
)
from dsci.engine.actions.testing.events import Case
from dsci.engine.actions.testing.excuses import excuse_gpu_assumption, excuse_known_failure
from dsci.engine.actions.testing.junit import write_junit
from dsci.engine.actions.testing.order import read_orders, write_orders
from dsci.engine.actions.testing.targets import Selection, select
from dsci.engine.core.plan import Plan
from dsci.engine.core.run import Command, Run
from dsci.engine.core.variables import device_count
from dsci.engine.prepare.packages.virtualenv import Environment
from dsci.model.errors import Cancelled, Failure
from dsci.model.job import DEEPSPEED, Phase
from dsci.model.record import Counts, PhaseResult
from dsci.model.source import Checkout

_TOO_FEW_DEVICES = re.compile(r"not enough (GPUs|devices|accelerators)", re.IGNORECASE)


def preview(plan: Plan, phase: Phase) -> Iterator[str | Command]:
    yield f"In {plan.workspace.tree(phase.project) / phase.folder}:"
    ignores = [ignore.path for ignore in phase.ignores]
    selection = Selection(list(phase.targets), ignores, list(plan.options.pytest_arguments))
    if isinstance(plan.source, Checkout) and phase.project == DEEPSPEED and plan.options.pytest_arguments:
        selection = select(phase, plan.source.path, plan.options.pytest_arguments)
    situational = [f"--{name}_ver=<the stack's>" for name in phase.check_versions]
    yield pytest_command(plan, phase, selection, phase.workers, [*situational, "--basetemp=<fresh>"])
    yield from ["A machine with fewer devices or cores gets fewer workers."] * bool(phase.workers)
    yield f"Ends a test after {plan.test_timeout:g} s."
    yield from (
        f"{name}={value}" for name, value in test_variables(plan, dict(plan.job.variables), 1).items()
    )
    yield from (f"Ignores {ignore.path}: {ignore.reason}." for ignore in phase.ignores)
    yield from (f"Known failure: {known.reason}." for known in phase.known_failures)


def check_named_tests(plan: Plan) -> None:
    """A test that the user named and no phase has must not just drop out."""
    if not plan.options.pytest_arguments:
        return
    named = [
        select(phase, plan.workspace.tree(phase.project), plan.options.pytest_arguments).named
        for phase in plan.phases
    ]
    if unknown := [name for name in named[0] if all(found.get(name) == [] for found in named)]:
        raise Failure(
            f"No phase of this run has {', '.join(unknown)}.", "--dry-run shows each phase's targets."
        )


def run_phase(environment: Environment, phase: Phase) -> None:
    run = environment.run
    plan, hardware = run.plan, run.record.hardware
    workers = workers_for(plan, phase, device_count(plan, hardware), hardware.cores)
    if workers < phase.workers:
        run.note(f"{phase.name} uses {workers} xdist workers, not {phase.workers}: this machine is smaller.")
    result = PhaseResult(phase.name, project=phase.project, workers=workers, seed=random_seed(environment))
    run.record.phases.append(result)
    selection = select(phase, plan.workspace.tree(phase.project), plan.options.pytest_arguments)
    result.narrowed = selection.is_narrowed
    for note in selection.notes:
        run.note(note)
    confine_settings(plan.workspace.tree(phase.project), phase)
    attempts = Attempts(environment, phase, selection, workers)
    try:
        _run_tests(run, phase, attempts)
        _check_meaningful(plan, phase, selection, attempts)
    except BaseException as error:
        result.status = "cancelled" if isinstance(error, Cancelled) else "failed"
        raise
    finally:
        _record(run, result, attempts)
    if result.tests.failed:
        # The report takes the causes from the JUnit file.
        run.record.steps[-1].status = "failed"
    result.status = "failed" if result.tests.failed else "passed"


def _run_tests(run: Run, phase: Phase, attempts: Attempts) -> None:
    if replayed := run.plan.options.replay:
        attempts.replay(read_orders(replayed, phase.name))
        _excuse(run, phase, attempts.cases)
        return
    # If --maxfail stopped it for failures that are then excused, the rest must still run.
    while True:
        left = attempts.run_all()
        _excuse(run, phase, attempts.cases)
        attempts.retry_failed(run.plan.accepts_flaky)
        if not left:
            return
        if any(case.outcome == "failed" for case in attempts.cases.values()):
            run.note(f"{phase.name} stopped at its limit of failures; {left} tests did not run.")
            return


def _excuse(run: Run, phase: Phase, cases: dict[str, Case]) -> None:
    capabilities = {gpu.capability for gpu in run.record.hardware.gpus}
    for case in cases.values():
        excuse_known_failure(case, phase.known_failures, capabilities)
        if run.plan.options.ranks:
            excuse_gpu_assumption(case, run.plan.workspace.tree(phase.project))


def _check_meaningful(plan: Plan, phase: Phase, selection: Selection, attempts: Attempts) -> None:
    """Green means that the phase's own tests ran, against the DeepSpeed under test."""
    if selection.missing:
        raise Failure(
            f"These tests are gone, and nothing like them is elsewhere: {', '.join(selection.missing)}.",
            f"Correct the targets of {phase.name} in sessions/{plan.job.name}.py.",
        )
    places = (plan.workspace.tree(DEEPSPEED), plan.workspace.venv)
    for file in attempts.imported:
        if not any(Path(file).is_relative_to(place) for place in places):
            raise Failure(f"The tests imported another DeepSpeed: {file}.")
    # A choice or a share of the tests may rightly leave a phase nothing. The whole run must still pass one.
    if selection.is_narrowed or plan.options.replay:
        return
    cases = attempts.cases.values()
    is_one_of_several_shards = plan.options.shard and plan.options.shard[1] > 1
    if not is_one_of_several_shards and all(case.outcome == "skipped" for case in cases):
        what = f"all {len(cases)} tests were skipped" if cases else "no test was collected"
        reasons = Counter(case.message for case in cases).most_common(10)
        raise Failure(
            f"{phase.name} tested nothing: {what}.",
            detail="\n".join(f"{count} skipped: {reason}" for reason, count in reasons),
        )
    folder = plan.workspace.tree(phase.project) / phase.folder
    files = set(map(Path, {case.file for case in cases} | attempts.files_of_all_shards))
    barren = [
        name for name in selection.targets if not any(file.is_relative_to(folder / name) for file in files)
    ]
    if barren and not any(case.outcome == "failed" for case in cases):
        raise Failure(f"{phase.name} found no test in {', '.join(barren)}.")


def _record(run: Run, result: PhaseResult, attempts: Attempts) -> None:
    cases = list(attempts.cases.values())
    if (shard := run.plan.options.shard) and shard[0] > 1:
        # Every shard sees a file that skips itself. The first one counts it.
        cases = [case for case in cases if not (case.is_file and case.outcome == "skipped")]
    outcomes = Counter(case.outcome for case in cases)
    flaky = sum(bool(case.flaky) for case in cases)
    result.tests = Counts(outcomes["passed"], outcomes["failed"], outcomes["skipped"], flaky)
    result.skipped_for_devices = sum(
        case.outcome == "skipped" and bool(_TOO_FEW_DEVICES.search(case.message)) for case in cases
    )
    result.imported = min(attempts.imported, default="")
    result.split = attempts.split
    result.junit = f"junit/{result.name}.xml"
    root = run.plan.workspace.tree(result.project)
    write_junit(run.folder / result.junit, result, cases, root, run.redactor.text)
    if orders := attempts.orders():
        write_orders(run.folder, result.name, orders)
