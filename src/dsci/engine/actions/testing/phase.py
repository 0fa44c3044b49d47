"""The step for one test phase, and its verdict."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

from dsci.engine.actions.testing.attempts import Attempts
from dsci.engine.actions.testing.command import confine_settings, pytest_command, random_seed
from dsci.engine.actions.testing.empty_phases import Tested, remember_empty
from dsci.engine.actions.testing.excuses import excuse
from dsci.engine.actions.testing.junit import write_junit
from dsci.engine.actions.testing.order import read_orders, write_orders
from dsci.engine.actions.testing.picks import idle_picks
from dsci.engine.actions.testing.plugin import PhasePlugin
from dsci.engine.core.plan import Plan, workers_for
from dsci.engine.core.step import Description
from dsci.engine.prepare.prepared import PreparedStep
from dsci.engine.prepare.sources.targets import Targets, narrowed_to, select
from dsci.model.case import Case, count
from dsci.model.errors import Cancelled, Failure
from dsci.model.job import DEEPSPEED, Phase
from dsci.model.record import PhaseResult, Status
from dsci.model.source import Checkout

_TOO_FEW_DEVICES = re.compile(r"not enough (GPUs|devices|accelerators)", re.IGNORECASE)


@dataclass(frozen=True)
class RunTests(PreparedStep):
    phase: Phase
    before: Tested = field(default_factory=Tested)
    plugin: PhasePlugin = field(default_factory=PhasePlugin)

    @property
    def name(self) -> str:
        return f"test {self.phase.name}"

    def perform(self) -> Tested:
        plan, phase, log = self.plan, self.phase, self.shell.log
        if 0 < plan.pytest.most_failures <= self.before.failures:
            log.conclude("not run, after the earlier failures")
            return self.before
        selection = self._select()
        if phase.name in self.before.empty_phases or (
            plan.is_narrowed and not (selection.targets or selection.missing)
        ):
            log.conclude("holds none of the chosen tests")
            if not plan.pytest.only_lists:
                self._record(self._new_result(selection, "passed"), [])
            return replace(self.before, empty_phases=self.before.empty_phases | {phase.name})
        if phase.forked and not plan.forks(phase) and not plan.pytest.only_lists:
            log.note(f"{phase.name} runs in one process, not forked, so that its tests reach the terminal.")
        confine_settings(self._root, phase)
        attempts = Attempts(self.prepared, phase, selection, self._workers)
        found = attempts.list_tests() if plan.pytest.only_lists else self._test(selection, attempts)
        empty = self.before.empty_phases | {*attempts.empty_phases, *(() if found else [phase.name])}
        if plan.is_narrowed:
            remember_empty(plan, empty)
        return Tested(empty, self.before.failures + count(list(attempts.cases.values())).failed)

    def dry_result(self) -> Tested:
        return self.before

    def _select(self) -> Targets:
        selection = select(self.phase, self._root, self.plan.options.pytest_arguments)
        for note in selection.notes:
            self.shell.log.note(note)
        if self.before.failures and (limit := self.plan.pytest.most_failures):
            selection.arguments.append(f"--maxfail={limit - self.before.failures}")
        if self.plan.failed_tests is None:
            return selection
        # As in pytest, --lf runs all that was chosen if none of it has failed.
        has_any = any(_failures_of(self.plan, phase).targets for phase in self.plan.phases)
        if not (has_any or self.plan.options.failed):
            return selection
        return replace(_failures_of(self.plan, self.phase), arguments=selection.arguments)

    def _new_result(self, selection: Targets, status: Status) -> PhaseResult:
        result = PhaseResult(
            self.phase.name, status, project=self.phase.project, seed=random_seed(self.prepared)
        )
        result.narrowed = selection.is_narrowed or self.plan.failed_tests is not None
        self.shell.log.findings.phases.append(result)
        return result

    def _test(self, selection: Targets, attempts: Attempts) -> int:
        """Gives how many tests it had."""
        phase, log = self.phase, self.shell.log
        result = self._new_result(selection, "running")
        try:
            with self.plugin.around(self.prepared, result, attempts.cases):
                self._run_tests(attempts)
            if result.left_out:
                result.narrowed = selection.has_left_out = True
            _check_meaningful(self.plan, phase, selection, attempts)
            if not (selection.is_narrowed or self.plan.options.replay):
                files = {case.file for case in attempts.cases.values()} | attempts.files_of_all_shards
                for note in idle_picks(phase, files):
                    log.note(note)
        except BaseException as error:
            result.status = "cancelled" if isinstance(error, Cancelled) else "failed"
            raise
        finally:
            self._record_attempts(result, attempts)
        result.status = "failed" if result.tests.failed else "passed"
        if result.tests.failed:
            log.fail()
        return len(attempts.cases)

    def describe(self) -> Description:
        plan, phase = self.plan, self.phase
        if isinstance(plan.source, Checkout) and phase.project == DEEPSPEED and not phase.added_tests:
            selection = select(phase, plan.source.path, plan.options.pytest_arguments)
        else:
            ignores = [ignore.path for ignore in phase.ignores]
            selection = Targets(list(phase.targets), ignores, list(plan.options.pytest_arguments))
        yield pytest_command(self.prepared, phase, selection, self._workers, Path("<a new folder>"))
        yield f"Ends a test after {plan.test_timeout:g} s."
        yield from (f"Ignores {ignore.path}: {ignore.reason}." for ignore in phase.ignores)
        yield from (f"Known failure: {known.reason}." for known in phase.known_failures)

    @property
    def _root(self) -> Path:
        return self.plan.workspace.tree(self.phase.project)

    @property
    def _workers(self) -> int:
        hardware = self.prepared.hardware
        return workers_for(self.plan, self.phase, self.plan.device_count(hardware), hardware.cores)

    def _run_tests(self, attempts: Attempts) -> None:
        if replayed := self.plan.options.replay:
            attempts.replay(read_orders(replayed, self.phase.name))
            self._excuse(attempts)
            return
        # If --maxfail stopped pytest for failures that are then excused, the rest must still run.
        while True:
            left = attempts.run_all()
            self._excuse(attempts)
            attempts.retry_failed(self.plan.accepts_flaky)
            if not left:
                return
            if any(case.outcome == "failed" for case in attempts.cases.values()):
                self.shell.log.note(
                    f"{self.phase.name} stopped at its limit of failures; {left} tests did not run."
                )
                return

    def _excuse(self, attempts: Attempts) -> None:
        for case in attempts.cases.values():
            excuse(case, self.prepared, self.phase)

    def _record_attempts(self, result: PhaseResult, attempts: Attempts) -> None:
        log, phase = self.shell.log, self.phase
        # The job may have been ended before its known failures were excused.
        self._excuse(attempts)
        result.workers, result.split = attempts.workers, attempts.split
        result.imported = min(attempts.imported, default="")
        if 0 < attempts.workers < phase.workers:
            log.note(
                f"{phase.name} uses {attempts.workers} xdist workers, not {phase.workers}: "
                "this machine is smaller."
            )
        self._record(result, list(attempts.cases.values()))
        tests = result.tests
        log.conclude(f"{tests.failed:,} failed, {tests.passed:,} passed, {tests.skipped:,} skipped")
        if orders := attempts.orders():
            write_orders(log.folder, result.name, orders)

    def _record(self, result: PhaseResult, cases: list[Case]) -> None:
        log = self.shell.log
        if (shard := self.plan.options.shard) and shard[0] > 1:
            # Every shard sees a file that skips itself. The first one counts it.
            cases = [case for case in cases if not (case.is_file and case.outcome == "skipped")]
        result.tests = count(cases)
        result.skipped_for_devices = sum(
            case.outcome == "skipped" and bool(_TOO_FEW_DEVICES.search(case.message)) for case in cases
        )
        result.junit = f"junit/{result.name}.xml"
        write_junit(log.folder / result.junit, result, cases, self._root, log.redactor.text)


def _failures_of(plan: Plan, phase: Phase) -> Targets:
    root = plan.workspace.tree(phase.project)
    selection = select(phase, root, plan.options.pytest_arguments)
    return narrowed_to(selection, (plan.failed_tests or {}).get(phase.name, []), root / phase.folder, root)


def _check_meaningful(plan: Plan, phase: Phase, selection: Targets, attempts: Attempts) -> None:
    """Green means that the phase's own tests ran, against the DeepSpeed under test."""
    if selection.missing:
        raise Failure(
            f"These tests are gone, and nothing like them is elsewhere: {', '.join(selection.missing)}.",
            f"Correct the targets of {phase.name} in {plan.project.file_of(plan.job)}.",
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
    without_tests = [
        name for name in selection.targets if not any(file.is_relative_to(folder / name) for file in files)
    ]
    if without_tests and not any(case.outcome == "failed" for case in cases):
        raise Failure(f"{phase.name} found no test in {', '.join(without_tests)}.")
