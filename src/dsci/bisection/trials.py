"""Trials: ordinary runs of the job, kept apart from its history and noted so that a bisection can resume."""

import math
import secrets
import time
from collections import Counter
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from dsci.bisection.candidate import Candidate
from dsci.bisection.journal import JournalEntry, Scope, read_journal, write_journal
from dsci.bisection.search_space import SearchSpace
from dsci.bisection.symptom import RunResult, TrialOutcome
from dsci.engine.core.plan import Plan, make_plan
from dsci.engine.lifecycle import run_job, signals_restored
from dsci.model.errors import Failure
from dsci.model.job import Phase
from dsci.model.options import Options
from dsci.store.home import Home
from dsci.store.runs import load_record

TRIALS = "trials"


class TimeIsUp(Exception):
    """The bisection may take no longer."""


@dataclass(frozen=True)
class Trial:
    tested: str
    outcome: TrialOutcome
    reason: str = ""
    seconds: float = 0.0
    # Of those, the steps that ran pytest.
    test_seconds: float = 0.0
    # Empty if there was nothing to run.
    folder: str = ""


@dataclass(frozen=True)
class _HomeOfTrials(Home):
    """Shares every cache with the job's runs, but not their folder: no report must take a trial for a run."""

    trials: Path

    @property
    def runs(self) -> Path:
        return self.trials

    @property
    def own_folders(self) -> tuple[Path, ...]:
        return Home(self.root).own_folders


@dataclass
class Runner:
    space: SearchSpace
    journal: Path
    # The first trial of each candidate gets this seed, since a failure may depend on it.
    seed: int | None
    # By `time.monotonic`.
    deadline: float = math.inf
    resumed: int = 0
    _runs: list[JournalEntry] = field(default_factory=list)
    _asked: Counter[tuple[Candidate, Scope]] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        for run in read_journal(self.journal):
            # A cache may have brought the trials to a machine that has another DSCI_HOME.
            here = self.space.folder / TRIALS / Path(run.folder).name
            self._runs.append(replace(run, folder=str(here)) if here.exists() else run)

    def run(
        self, candidate: Candidate, scope: Scope, on_start: Callable[[], None]
    ) -> tuple[JournalEntry, RunResult]:
        """The journal answers for the trials that an earlier start of this bisection finished."""
        earlier = [run for run in self._runs if (run.candidate, run.scope) == (candidate, scope)]
        number = self._asked[candidate, scope]
        self._asked[candidate, scope] += 1
        if number < len(earlier):
            # A trial whose folder is gone or damaged is repeated.
            with suppress(Failure):
                result = _result_of(earlier[number])
                self.resumed += 1
                return earlier[number], result
        if time.monotonic() >= self.deadline:
            raise TimeIsUp
        on_start()
        run = self._perform(candidate, scope, self._seed(is_repeat=number > 0))
        if number < len(earlier):
            self._runs[self._runs.index(earlier[number])] = run
        else:
            self._runs.append(run)
        write_journal(self.journal, self._runs)
        return run, _result_of(run)

    def _seed(self, is_repeat: bool) -> int | None:
        """pytest-randomly seeds every generator, so repeats with one seed would be no new evidence."""
        plan = self.space.plan
        if plan.options.seed is not None or not plan.job.all_phases:
            return plan.options.seed
        return secrets.randbelow(2**31) if is_repeat or self.seed is None else self.seed

    def _perform(self, candidate: Candidate, scope: Scope, seed: int | None) -> JournalEntry:
        started = time.monotonic()
        options = scope.applied_to(self.space.options_for(candidate, private=True))
        if (left := self.deadline - started) < (options.timeout or math.inf):
            options = replace(options, timeout=max(left, 0.001))
        plan = self._plan(replace(options, seed=self.seed if scope.replay else seed))
        command_start = ["dsci", "run", plan.job.name]
        with (
            (self.space.folder / "last-trial.log").open("w", errors="replace") as output,
            redirect_stdout(output),
            redirect_stderr(output),
            signals_restored(),
        ):
            folder, record = run_job(plan, command_start, lambda _: None, last_step=scope.last_step)
        if record.status == "cancelled":
            raise KeyboardInterrupt
        if record.status != "passed" and time.monotonic() >= self.deadline:
            # It was cut short, which says nothing about the candidate.
            raise TimeIsUp
        return JournalEntry(
            candidate, scope, str(folder), round(time.monotonic() - started, 2), plan.options.seed
        )

    def _plan(self, options: Options) -> Plan:
        base = self.space.plan
        plan = make_plan(base.project.job(base.job.name), options, base.project.typed_in, base.project)
        # The search decides which trials are repeated, so no test gets a second try.
        actions = tuple(
            replace(action, retry_limit=0) if isinstance(action, Phase) else action
            for action in plan.job.all_actions
        )
        job = replace(plan.job, actions=actions, phases=(), accept_flaky=False)
        home = _HomeOfTrials(plan.home.root, self.space.folder / TRIALS)
        return replace(plan, job=job, home=home)


def _result_of(run: JournalEntry) -> RunResult:
    return RunResult.read(Path(run.folder), load_record(Path(run.folder)))
