"""Running pytest until every selected test has a result, then giving the failed ones one more try."""

import os
from dataclasses import replace

from dsci.engine.actions.testing.chosen import ChosenTests, Order
from dsci.engine.actions.testing.events import PytestRun
from dsci.engine.actions.testing.exits import (
    broken,
    ended_well,
    failure_at_exit,
    notes_on_exit,
    unimportable_named_files,
    usage_error,
)
from dsci.engine.actions.testing.launch import Launcher
from dsci.engine.actions.testing.replay import order_up_to_last_failure
from dsci.engine.core.shell import Finished
from dsci.engine.prepare.prepared import Prepared
from dsci.model.case import Case
from dsci.model.errors import Failure, UsageError
from dsci.model.job import Phase
from dsci.model.record import FAILS_AGAIN, PASSES_ALONE, Cause, Counts

_MOST_RESTARTS = 50
# Restarts in a row in which no test came through: so many give up a file, and so many the phase.
_RESTARTS_TO_GIVE_UP_A_FILE = 3
_RESTARTS_TO_GIVE_UP_THE_PHASE = 9
_CURE_FOR_UNKNOWN_OPTIONS = "--help lists the job's options. To add a plugin to pytest: --with pytest-NAME"


class Attempts:
    def __init__(self, prepared: Prepared, phase: Phase, chosen: ChosenTests, workers: int) -> None:
        self._log = prepared.shell.log
        self._phase = phase
        self._chosen = chosen
        self._plan = plan = prepared.plan
        self.workers = workers
        # Files and single tests are usually few, and then xdist's workers would only import everything again.
        names_files = all(".py" in target for target in chosen.paths)
        has_keyword = plan.pytest.has("-k")
        self._tries_alone = bool(
            workers and plan.is_narrowed and (names_files or has_keyword) and not plan.pytest.chooses_workers
        )
        self.empty_phases: list[str] = []
        self._launcher = Launcher(prepared, phase)
        self.cases: dict[str, Case] = {}
        # The tests for which a budget left no time.
        self.unreached: set[str] = set()
        self.imported: set[str] = set()
        self.split = ""
        self.files_of_all_shards: set[str] = set()
        self._runs: list[PytestRun] = []
        # Set if a pytest died, or had to be ended, after its last test. The other tests still run.
        self.bad_exit: Failure | None = None
        self._given_up: set[str] = set()

    def run_all(self) -> int:
        """After a crash, a fresh process goes on with the rest. Gives how many tests --maxfail left."""
        selected: set[str] = set()
        restarts_without_progress = 0
        for _ in range(_MOST_RESTARTS):
            rest = self._chosen.the_rest(self.cases, [self._target(file) for file in self._given_up])
            if not rest.paths:
                return 0
            if self._tries_alone:
                most, self.workers = self.workers, 0
                finished, run = self._first_try(rest, 0, only_if_few=True)
                self._tries_alone, self.workers = False, min(most, run.many)
                if run.many:
                    self._log.say(f"These are {run.many} tests, so xdist's workers share them.")
                    continue
            else:
                finished, run = self._first_try(rest, self.workers)
            selected |= set(run.selected or ())
            left = len(selected - self.cases.keys() - self.unreached)
            if run.reached_maxfail and run.selected is None:
                # Imports reached the limit. Should they be excused, the other files must still run.
                self._given_up |= {case.file for case in run.finished.values() if case.outcome == "failed"}
                return 1
            if run.reached_maxfail:
                return left
            if files := unimportable_named_files(run, finished) - self._given_up:
                self._given_up |= files
                continue
            if not (run.interrupted or (left and run.under_way)):
                if left or not (self.bad_exit or ended_well(run, finished)):
                    raise broken(run, finished, left, self._launcher.folder, self._launcher.root)
                return 0
            if run.selected is not None and not left:
                return 0
            progressed = any(case.outcome != "failed" for case in run.finished.values())
            restarts_without_progress = (
                0 if progressed or run.selected is None else restarts_without_progress + 1
            )
            if restarts_without_progress == _RESTARTS_TO_GIVE_UP_THE_PHASE:
                break
            file_is_hopeless = (
                restarts_without_progress and restarts_without_progress % _RESTARTS_TO_GIVE_UP_A_FILE == 0
            )
            for case in run.interrupted.values():
                if case.is_file or file_is_hopeless:
                    self._give_up_on(case, selected)
            self._log.say(f"{run.ending}. Going on in a fresh process.")
        raise broken(run, finished, left, self._launcher.folder, self._launcher.root)

    def replay(self, orders: list[Order]) -> None:
        """Run each worker's tests as an earlier run did."""
        for order in orders:
            used_xdist = self.workers or len(order) > 1 or self._plan.pytest.chooses_workers
            workers = len(order) if used_xdist else 0
            self._first_try(replace(self._chosen, order=order), workers)
        if missing := [
            name for order in orders for tests in order for name in tests if name not in self.cases
        ]:
            raise Failure(
                f"{len(missing)} tests of the replayed run did not run, such as {missing[0]}.",
                "Replay it on the same source, with the same pytest arguments.",
            )

    @property
    def files(self) -> set[str]:
        """The ids of the test files that pytest imported, or tried to."""
        return {activity.id for run in self._runs for activity in run.activities if activity.is_file}

    def orders(self) -> list[Order]:
        """What `replay` needs to repeat the failures."""
        failed = {name for name, case in self.cases.items() if case.outcome == "failed"}
        return [order for run in self._runs if (order := order_up_to_last_failure(run, failed))]

    def retry_failed(self, accept_flaky: bool) -> None:
        """The second try only explains a failure, unless the job accepts flaky tests."""
        failed = [case for case in self.cases.values() if case.outcome == "failed" and not case.is_file]
        if len(failed) > self._phase.retry_limit:
            self._log.note(
                f"{len(failed)} tests of {self._phase.name} failed. "
                f"That is more than {self._phase.retry_limit}, so none gets a second try."
            )
            return
        # Waiting out a deadline again is only worth it if that can change the verdict.
        untried = [case for case in failed if not case.second_try and (accept_flaky or not case.overdue)]
        if not untried or not (accept_flaky or self._explains_failures()):
            return
        self._log.say(f"Trying each of the {len(untried)} failed tests once more, alone.")
        # In a forked phase each test has a process to itself anyway.
        for group in [untried] if self._plan.forks(self._phase) else [[case] for case in untried]:
            targets = sorted({self._target(case.file) for case in group})
            alone = replace(self._chosen.exactly(case.id for case in group), paths=targets, budget=None)
            run = self._launcher.new_run()
            self._launcher.run_pytest(run, alone, 0)
            for case in group:
                self._take_second_try(case, run.finished.get(case.id), accept_flaky)

    def _explains_failures(self) -> bool:
        """A user who chose the tests, or asked to stop, is waiting."""
        plan = self._plan
        was_debugged = any(case.debugged for case in self.cases.values())
        is_in_a_hurry = plan.is_narrowed or plan.is_interactive or self._chosen.budget
        is_waiting = is_in_a_hurry or plan.pytest.needs_one_process or plan.pytest.most_failures
        return plan.options.second_try or not (is_waiting or was_debugged)

    def list_tests(self) -> int:
        """For --collect-only and its kind. Gives how many tests pytest chose."""
        finished, run = self._first_try(self._chosen, 0)
        if finished.outcome.status not in (0, 5):
            raise broken(run, finished, 0, self._launcher.folder, self._launcher.root)
        return 1 if run.selected is None else len(run.selected)

    def _take_second_try(self, first: Case, second: Case | None, accept_flaky: bool) -> None:
        if second and second.outcome == "passed" and accept_flaky:
            self.cases[first.id] = replace(second, flaky=first.message or "failed")
        elif second and second.outcome != "skipped":
            first.second_try = PASSES_ALONE if second.outcome == "passed" else FAILS_AGAIN

    def _first_try(
        self, chosen: ChosenTests, workers: int, only_if_few: bool = False
    ) -> tuple[Finished, PytestRun]:
        run = self._launcher.new_run()
        self._runs.append(run)
        try:
            finished = self._launcher.run_pytest(run, chosen, workers, only_if_few)
        except BaseException:
            self._name_what_was_running(run)
            raise
        finally:
            self.cases |= run.finished
            self.unreached = (self.unreached | run.unreached) - self.cases.keys()
        self._refuse_a_typo(run, finished)
        self.imported |= run.deepspeed
        if len(self._runs) == 1:
            self.empty_phases = run.empty_phases
        if run.split and not self.split:
            self.split, self.files_of_all_shards = run.split, set(run.files_of_all_shards)
        if chosen.shard and run.selected:
            # A restart may collect fewer files, and would split those into other shards.
            self._chosen = self._chosen.exactly(run.selected)
        self.bad_exit = self.bad_exit or failure_at_exit(run, finished, self._phase.name)
        for note in (*sorted(run.notes), *notes_on_exit(run, self._phase.name)):
            self._log.note(note, first=True)
        return finished, run

    def _refuse_a_typo(self, run: PytestRun, finished: Finished) -> None:
        """Once a test has run, the run must be kept."""
        has_results = self.cases or any(phase.tests != Counts() for phase in self._log.findings.phases)
        if self._plan.options.pytest_arguments and not has_results and (words := usage_error(run, finished)):
            shown = paths.in_text(words) if (paths := self._plan.own_paths) else words
            cure = _CURE_FOR_UNKNOWN_OPTIONS if words.startswith("unrecognized arguments") else ""
            raise UsageError(f"pytest: {shown}", cure, detail="\n".join(finished.lines[-30:]))

    def _name_what_was_running(self, run: PytestRun) -> None:
        for case in () if run.quit else run.interrupted.values():
            message = f"{case.id} was still running when the job was ended."
            file = os.path.relpath(case.file, self._launcher.root)
            self._log.fail(Cause(message, file=file, line=case.line))

    def _give_up_on(self, crashed: Case, selected: set[str]) -> None:
        """Fail the rest of its file, so that the other files get their turn."""
        self._given_up.add(crashed.file)
        prefix = f"{crashed.id.partition('::')[0]}::"
        for name in selected - self.cases.keys():
            if name.startswith(prefix):
                message = "Not run: this file's tests keep ending pytest"
                self.cases[name] = Case(name, file=crashed.file, outcome="failed", message=message)

    def _target(self, file: str) -> str:
        return os.path.relpath(file, self._launcher.folder)
