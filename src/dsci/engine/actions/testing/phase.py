"""The step for one test phase, and its verdict."""

import re
import shlex
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

from dsci.engine.actions.testing.attempts import Attempts
from dsci.engine.actions.testing.chosen import (
    ChosenTests,
    Why,
    choose_tests,
    idle_picks,
    only_failures,
    targets_of,
)
from dsci.engine.actions.testing.command import confine_settings, pytest_command, random_seed
from dsci.engine.actions.testing.earlier_failures import EarlierFailures
from dsci.engine.actions.testing.empty_phases import EarlierPhases, remember_empty
from dsci.engine.actions.testing.excuses import excuse
from dsci.engine.actions.testing.junit import write_junit
from dsci.engine.actions.testing.plugin import PhasePlugin
from dsci.engine.actions.testing.replay import read_orders, write_orders
from dsci.engine.actions.testing.written_files import written_files_kept
from dsci.engine.core.plan import Plan, workers_for
from dsci.engine.core.step import Description
from dsci.engine.prepare.prepared import PreparedStep
from dsci.engine.prepare.sources.targets import Targets, find_targets
from dsci.host.files import digest
from dsci.model.case import Case, count, describe_tests
from dsci.model.errors import Cancelled, Failure
from dsci.model.job import DEEPSPEED, Phase
from dsci.model.options import USUAL_RANKS
from dsci.model.record import PhaseResult
from dsci.model.source import Checkout
from dsci.store.failures import Conditions

_TOO_FEW_DEVICES = re.compile(r"not enough (GPUs|devices|accelerators)", re.IGNORECASE)


@dataclass(frozen=True)
class RunTests(PreparedStep):
    phase: Phase
    before: EarlierPhases = field(default_factory=EarlierPhases)
    plugin: PhasePlugin = field(default_factory=PhasePlugin)

    @property
    def name(self) -> str:
        return f"test {self.phase.name}"

    def perform(self) -> EarlierPhases:
        plan, phase, log = self.plan, self.phase, self.shell.log
        if 0 < plan.pytest.most_failures <= self.before.failures:
            log.conclude("not run, after the earlier failures")
            return self.before
        targets = targets_of(plan, phase)
        chosen = self._choose(targets)
        missing = [] if chosen.why is Why.FAILURES else targets.missing
        is_a_part = plan.is_narrowed or chosen.budget
        if phase.name in self.before.empty_phases or (is_a_part and not (chosen.paths or missing)):
            log.conclude(
                "has no test within the budget" if chosen.budget else "holds none of the chosen tests"
            )
            if not plan.pytest.only_lists:
                result = self._new_result(chosen)
                self._record(result, [])
                self._judge(EarlierFailures(plan, chosen, result, {}, ()))
            return replace(self.before, empty_phases=self.before.empty_phases | {phase.name})
        if phase.forked and plan.pytest.needs_one_process and not plan.pytest.only_lists:
            log.note(f"The phase {phase.name} runs in one process, so that its tests reach the terminal.")
        confine_settings(self._root, phase)
        attempts = Attempts(self.prepared, phase, chosen, self._workers)
        found = attempts.list_tests() if plan.pytest.only_lists else self._test(chosen, missing, attempts)
        empty = self.before.empty_phases | {*attempts.empty_phases, *(() if found else [phase.name])}
        if plan.is_narrowed:
            remember_empty(plan, empty)
        return EarlierPhases(empty, self.before.failures + count(list(attempts.cases.values())).failed)

    def dry_result(self) -> EarlierPhases:
        return self.before

    def _choose(self, targets: Targets) -> ChosenTests:
        plan, log = self.plan, self.shell.log
        for note in targets.notes:
            log.note(note)
        if plan.options.failed:
            # `dsci test` has these ranks anyway.
            usual = ["--ranks", str(USUAL_RANKS)] if plan.is_interactive else []
            if (conditions := Conditions.of(plan.options).words) and conditions != usual:
                log.note(f"--failed runs the tests with {shlex.join(conditions)}.", first=True)
            if older := sum(not test.is_recent for test in plan.stored_failures):
                log.note(f"Older failures that are not yet mended: {older}. `-- --lf` runs them.", first=True)
        chosen = only_failures(plan, self.phase, choose_tests(plan, self.phase, targets))
        chosen = self.plugin.narrowed(self.prepared, self.phase, chosen)
        if self.before.failures and (limit := plan.pytest.most_failures):
            return replace(chosen, options=[*chosen.options, f"--maxfail={limit - self.before.failures}"])
        return chosen

    def _new_result(self, chosen: ChosenTests) -> PhaseResult:
        result = PhaseResult(self.phase.name, project=self.phase.project, seed=random_seed(self.prepared))
        result.folder, result.may_only_skip = self.phase.folder, self.phase.may_only_skip
        result.source = digest([tree.digest() for tree in self.prepared.trees.values()])
        result.narrowed, result.left_out_is_own_share = not chosen.is_whole_phase, True
        self.shell.log.findings.phases.append(result)
        return result

    def _test(self, chosen: ChosenTests, missing: list[str], attempts: Attempts) -> int:
        """Gives how many tests it had."""
        result = self._new_result(chosen)
        try:
            with (
                written_files_kept(self._root, self.plan.workspace.temporary, self.shell.log),
                self.plugin.around(self.prepared, result, attempts.cases),
            ):
                self._run_tests(attempts)
            result.narrowed = result.narrowed or bool(result.left_out)
            if attempts.bad_exit:
                raise attempts.bad_exit
            _check_right_code_ran(self.plan, self.phase, missing, attempts)
            # A choice may rightly leave a phase nothing. The whole run must still pass a test.
            if not result.narrowed:
                self._check_all_targets_ran(chosen, attempts)
        except BaseException as error:
            result.status = "cancelled" if isinstance(error, Cancelled) else "failed"
            result.broke = result.status == "failed"
            raise
        finally:
            self._record_attempts(result, attempts)
            self._judge(EarlierFailures(self.plan, chosen, result, attempts.cases, attempts.files))
        return len(attempts.cases)

    def _judge(self, earlier: EarlierFailures) -> None:
        """Give the phase its status, unless it has broken off."""
        result, log = earlier.result, self.shell.log
        result.settled = earlier.settled()
        if result.status != "running":
            return
        unmended = earlier.unmended()
        result.status = "failed" if result.tests.failed or unmended else "passed"
        if result.status == "failed":
            log.fail(unmended)

    def _check_all_targets_ran(self, chosen: ChosenTests, attempts: Attempts) -> None:
        phase, cases = self.phase, attempts.cases.values()
        is_one_of_several_shards = chosen.shard and chosen.shard[1] > 1
        may_pass_none = is_one_of_several_shards or (phase.may_only_skip and cases)
        if not may_pass_none and all(case.outcome == "skipped" for case in cases):
            what = f"all {len(cases)} tests were skipped" if cases else "no test was collected"
            reasons = Counter(case.message for case in cases).most_common(10)
            raise Failure(
                f"{phase.name} tested nothing: {what}.",
                detail="\n".join(f"{count} skipped: {reason}" for reason, count in reasons),
            )
        folder = self._root / phase.folder
        files = {case.file for case in cases} | attempts.files_of_all_shards
        without_tests = [
            name
            for name in chosen.paths
            if not any(Path(file).is_relative_to(folder / name) for file in files)
        ]
        if without_tests and not any(case.outcome == "failed" for case in cases):
            raise Failure(f"{phase.name} found no test in {', '.join(without_tests)}.")
        for note in idle_picks(phase, files):
            self.shell.log.note(note)

    def describe(self) -> Description:
        plan, phase = self.plan, self.phase
        if isinstance(plan.source, Checkout) and phase.project == DEEPSPEED and not phase.added_tests:
            targets = find_targets(phase, plan.source.path, plan.options.pytest_arguments)
        else:
            ignores = [ignore.path for ignore in phase.ignores]
            targets = Targets(list(phase.targets), ignores, list(plan.options.pytest_arguments))
        chosen = choose_tests(plan, phase, targets)
        yield pytest_command(self.prepared, phase, chosen, self._workers, Path("<a new folder>"))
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
        earlier_failures = {test.id for test in self.plan.stored_failures_of(self.phase.name)}
        # If pytest stopped early for failures that are then excused, the rest must still run. Of those that
        # a budget left, only the earlier failures must.
        while True:
            left = attempts.run_all()
            self._excuse(attempts)
            attempts.retry_failed(self.plan.accepts_flaky)
            has_failed = any(case.outcome == "failed" for case in attempts.cases.values())
            if not left and (has_failed or earlier_failures.isdisjoint(attempts.unreached)):
                return
            if has_failed:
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
        result.unreached = len(attempts.unreached)
        result.imported = min(attempts.imported, default="")
        if 0 < attempts.workers < phase.workers and not self.plan.pytest.chooses_workers:
            log.note(
                f"{phase.name} uses {attempts.workers} xdist workers, not {phase.workers}: "
                "this machine is smaller."
            )
        self._record(result, list(attempts.cases.values()))
        log.conclude(describe_tests(result.tests, result.excused))
        if orders := attempts.orders():
            write_orders(log.folder, result.name, orders)

    def _record(self, result: PhaseResult, cases: list[Case]) -> None:
        log = self.shell.log
        if (shard := self.plan.options.shard) and shard[0] > 1:
            # Every shard sees a file that skips itself. The first one counts it.
            cases = [case for case in cases if not (case.is_file and case.outcome == "skipped")]
        result.tests, result.excused = count(cases), sum(case.is_excused for case in cases)
        result.skipped_for_devices = sum(
            case.outcome == "skipped" and bool(_TOO_FEW_DEVICES.search(case.message)) for case in cases
        )
        result.junit = f"junit/{result.name}.xml"
        write_junit(log.folder / result.junit, result, cases, self._root, log.redactor.text)


def _check_right_code_ran(plan: Plan, phase: Phase, missing: list[str], attempts: Attempts) -> None:
    """Green means that the phase's own tests ran, against the DeepSpeed under test."""
    if missing:
        raise Failure(
            f"These tests are gone, and nothing like them is elsewhere: {', '.join(missing)}.",
            f"Correct the targets of {phase.name} in {plan.project.file_of(plan.job)}.",
        )
    places = (plan.workspace.tree(DEEPSPEED), plan.workspace.venv)
    for file in attempts.imported:
        if not any(Path(file).is_relative_to(place) for place in places):
            raise Failure(f"The tests imported another DeepSpeed: {file}.")
