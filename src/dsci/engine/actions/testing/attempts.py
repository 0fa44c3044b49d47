"""Running pytest until every selected test has a result, then giving the failed ones one more try."""

import os
from dataclasses import replace

from dsci.engine.actions.testing.events import PytestRun
from dsci.engine.actions.testing.launch import Choice, Launcher
from dsci.engine.actions.testing.order import Order, order_up_to_last_failure
from dsci.engine.core.shell import Finished
from dsci.engine.prepare.prepared import Prepared
from dsci.engine.prepare.sources.targets import Targets
from dsci.model.case import Case
from dsci.model.errors import Failure
from dsci.model.job import Phase
from dsci.model.pytest_arguments import values_of
from dsci.model.record import FAILS_AGAIN, PASSES_ALONE, Cause

# Passed, some failed, none collected.
_ORDINARY_EXITS = (0, 1, 5)
_MOST_RESTARTS = 50
# Restarts in a row in which no test came through: so many give up a file, and so many the phase.
_RESTARTS_TO_GIVE_UP_A_FILE = 3
_RESTARTS_TO_GIVE_UP_THE_PHASE = 9


class Attempts:
    def __init__(self, prepared: Prepared, phase: Phase, selection: Targets, workers: int) -> None:
        self._log = prepared.shell.log
        self._phase = phase
        self._selection = selection
        self._plan = plan = prepared.plan
        self.workers = workers
        # Files and single tests are usually few, and then xdist's workers would only import everything again.
        names_files = all(".py" in target for target in selection.targets)
        has_keyword = bool(values_of("-k", selection.arguments))
        self._tries_alone = bool(
            workers and plan.is_narrowed and (names_files or has_keyword) and not plan.pytest.chooses_workers
        )
        self.empty_phases: list[str] = []
        self._launcher = Launcher(prepared, phase)
        self.cases: dict[str, Case] = {}
        self.imported: set[str] = set()
        self.split = ""
        self.files_of_all_shards: set[str] = set()
        self._runs: list[PytestRun] = []
        self._share = selection.only
        self._given_up: set[str] = set()

    def run_all(self) -> int:
        """After a crash, a fresh process goes on with the rest. Gives how many tests --maxfail left."""
        selected: set[str] = set()
        restarts_without_progress = 0
        for _ in range(_MOST_RESTARTS):
            selection = _without(self._selection, [self._target(file) for file in self._given_up])
            if not selection.targets:
                return 0
            # A restart may collect fewer files, and would split those into other shards.
            choice = Choice(only=self._share, done=list(self.cases))
            if self._tries_alone:
                finished, run = self._first_try(selection, 0, replace(choice, only_if_few=True))
                self._tries_alone, self.workers = False, min(self.workers, run.many)
                if run.many:
                    self._log.say(f"These are {run.many} tests, so xdist's workers share them.")
                    continue
            else:
                finished, run = self._first_try(selection, self.workers, choice)
            selected |= set(run.selected or ())
            left = len(selected - self.cases.keys())
            if run.reached_maxfail and run.selected is None:
                # Imports reached the limit. Should they be excused, the other files must still run.
                self._given_up |= {case.file for case in run.finished.values() if case.outcome == "failed"}
                return 1
            if run.reached_maxfail:
                return left
            if not (run.interrupted or (left and run.under_way)):
                _check_ended_well(finished, run, left)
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
        raise _broken(run, left, finished)

    def replay(self, orders: list[Order]) -> None:
        """Run each worker's tests as an earlier run did."""
        for order in orders:
            used_xdist = self.workers or len(order) > 1 or values_of("-n", self._selection.arguments)
            workers = len(order) if used_xdist else 0
            self._first_try(self._selection, workers, Choice(order=order))
        if missing := [
            name for order in orders for tests in order for name in tests if name not in self.cases
        ]:
            raise Failure(
                f"{len(missing)} tests of the replayed run did not run, such as {missing[0]}.",
                "Replay it on the same source, with the same pytest arguments.",
            )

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
            choice = Choice(only=[case.id for case in group])
            run = self._launcher.new_run()
            self._launcher.run(run, replace(self._selection, targets=targets), 0, choice)
            for case in group:
                self._take_second_try(case, run.finished.get(case.id), accept_flaky)

    def _explains_failures(self) -> bool:
        """A test that ran alone has nothing more to show, and a user who asked to stop is waiting."""
        typed = self._plan.pytest
        was_debugged = any(case.debugged for case in self.cases.values())
        ran_alone = self._plan.is_narrowed and len(self.cases) == 1
        return not (ran_alone or was_debugged or typed.needs_one_process or typed.most_failures)

    def list_tests(self) -> int:
        """For --collect-only and its kind. Gives how many tests pytest chose."""
        finished, run = self._first_try(self._selection, 0, Choice(only=self._share))
        if finished.outcome.status not in (0, 5):
            raise finished.failure("pytest")
        return 1 if run.selected is None else len(run.selected)

    def _take_second_try(self, first: Case, second: Case | None, accept_flaky: bool) -> None:
        if second and second.outcome == "passed" and accept_flaky:
            self.cases[first.id] = replace(second, flaky=first.message or "failed")
        elif second and second.outcome != "skipped":
            first.second_try = PASSES_ALONE if second.outcome == "passed" else FAILS_AGAIN

    def _first_try(self, selection: Targets, workers: int, choice: Choice) -> tuple[Finished, PytestRun]:
        run = self._launcher.new_run()
        self._runs.append(run)
        try:
            finished = self._launcher.run(run, selection, workers, choice)
        except BaseException:
            self._name_what_was_running(run)
            raise
        finally:
            self.cases |= run.finished
        self.imported |= run.deepspeed
        if len(self._runs) == 1:
            self.empty_phases = run.empty_phases
        if run.split and not self.split:
            self.split, self._share = run.split, run.selected or []
            self.files_of_all_shards = set(run.files_of_all_shards)
        return finished, run

    def _name_what_was_running(self, run: PytestRun) -> None:
        for case in run.interrupted.values():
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


def _without(selection: Targets, files: list[str]) -> Targets:
    # pytest does not apply --ignore to a file that is itself a target.
    targets = [target for target in selection.targets if target.partition("::")[0] not in files]
    return replace(selection, targets=targets, ignores=[*selection.ignores, *files])


def _check_ended_well(finished: Finished, run: PytestRun, left: int) -> None:
    failed = any(case.outcome == "failed" for case in run.finished.values())
    status = finished.outcome.status
    if left or run.stopped or status not in _ORDINARY_EXITS or (status == 1 and not failed):
        raise _broken(run, left, finished)


def _broken(run: PytestRun, left: int, finished: Finished) -> Failure:
    unrun = f" {left} tests did not run." if left else ""
    return Failure(f"{run.ending.rstrip('.')}.{unrun}", detail="\n".join(finished.lines[-30:]))
