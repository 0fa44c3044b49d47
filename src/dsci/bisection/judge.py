"""Judging candidates by one failure: confirming the two ends, and searching a line between them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from dsci.bisection.candidate import Candidate
from dsci.bisection.finding import Stretch
from dsci.bisection.journal import JournalEntry, Scope
from dsci.bisection.progress import Progress
from dsci.bisection.request import BisectRequest
from dsci.bisection.search import Answer, Search, Tally, TrialVerdict
from dsci.bisection.symptom import ANOTHER_WAY, NOT_THERE, RunResult, Symptom, TrialOutcome
from dsci.bisection.trials import Runner, Trial
from dsci.model.errors import Failure
from dsci.model.record import FAILS_AGAIN, PASSES_ALONE
from dsci.report.outline import counted
from dsci.report.rerun import without_targets
from dsci.store.runs import order_file

# A test that fails three times in ten passes so often in a row once in 200 bisections.
TRIES_OF_A_TEST = 15
TRIES_OF_MORE = 2
# The chance, before any trial, that a failure shows every time.
_STEADY_TEST = 0.5
_STEADY_STEP = 0.99
_SECOND_TRIES = {FAILS_AGAIN: Tally(failed=1), PASSES_ALONE: Tally(passed=1)}
# A trial has no terminal, and no failures of an earlier run.
_NOT_FOR_TRIALS = ("--pdb", "--trace", "--lf", "--last-failed", "--sw", "--stepwise")


class NoCulprit(Exception):
    """The ends do not hold, so there is nothing to search for."""


@dataclass(frozen=True)
class Line:
    """Candidates from a good one to one that has failed. Each is only made when it is needed."""

    # For each, what sets it apart.
    labels: Sequence[str]
    # None for a set of packages that does not resolve.
    candidate: Callable[[int], Candidate | None]
    # How likely each is to be the first bad one. The weight of the start is that of its being bad too.
    weights: Sequence[float] = ()
    # False if nothing between these two can change the test's result.
    can_differ: Callable[[int, int], bool] | None = None
    # The candidates after this one that may have undone it, the likeliest first.
    likely_mends: Callable[[int], Iterable[int]] | None = None
    # It tests an answer, and does not lead to one.
    is_check: bool = False

    def starting_at(self, start: int) -> "Line":
        can_differ = self.can_differ
        return Line(
            self.labels[start:],
            lambda index: self.candidate(start + index),
            can_differ=(lambda old, new: can_differ(start + old, start + new)) if can_differ else None,
        )


@dataclass
class Judge:
    runner: Runner
    progress: Progress
    symptom: Symptom = field(default_factory=lambda: Symptom("", ""))
    scope: Scope = field(default_factory=Scope)
    # The other ways in which the red run failed.
    others: list[Symptom] = field(default_factory=list)
    trials: list[Trial] = field(default_factory=list)
    tallies: dict[Candidate, Tally] = field(default_factory=lambda: defaultdict(Tally))
    # Why each candidate that had no such test passed.
    absent: dict[Candidate, str] = field(default_factory=dict)
    # The seed with which each candidate failed.
    seeds: dict[Candidate, int | None] = field(default_factory=dict)
    # The exact messages with which each candidate failed.
    messages: dict[Candidate, set[str]] = field(default_factory=lambda: defaultdict(set))
    so_far: Stretch | None = None
    # The ids that the test had before it was renamed or moved, the newest first.
    _former_tests: list[str] = field(default_factory=list)
    # For a candidate that lacks today's id: the one by which it is judged.
    _tests: dict[Candidate, str] = field(default_factory=dict)
    # What is known of the failure's rate from before the search, such as the red run's second try.
    _history: Tally = field(default_factory=Tally)
    # Where the good end lacks the test, adding the test may be what broke the job.
    _absent_means: TrialVerdict = "passed"

    def confirm_bad(self, request: BisectRequest, bad: Candidate) -> None:
        """Settle which failure is traced, and the least that must run to show it."""
        typed = Scope(pytest_arguments=request.plan.options.pytest_arguments)
        red, folder = request.red, request.red_folder
        if typed.pytest_arguments or not (red and folder):
            run, red = self._first_failure(bad, typed)
            folder, self.runner.seed = Path(run.folder), run.seed
            self.symptom, *self.others = red.symptoms()
            self._note(run, red, "the bad end")
            if typed.pytest_arguments and self.symptom.test and len(red.cases) == 1:
                self.scope = typed
                self.progress.say(str(self.symptom))
                return
            history = Tally(passed=self.tallies[bad].passed)
        else:
            self.symptom, *self.others = red.symptoms()
            history = _SECOND_TRIES.get(red.second_try_of(self.symptom), Tally())
        self.progress.say(str(self.symptom))
        for scope, tries in self._scopes(request, red, folder):
            self.scope = scope
            # Passes of a test alone say nothing about its rate among the others.
            self.tallies.clear()
            self.messages.clear()
            if self._fails(bad, tries):
                self._history = Tally() if scope.replay else history
                return
        trials = counted(len(self.trials), "trial")
        raise NoCulprit(f"The bad end now passes ({trials}), so the machine or chance is the cause.")

    def confirm_good(self, good: Candidate) -> None:
        verdict = self.verdict(good, "the good end")
        if verdict == "failed":
            raise NoCulprit("The good end now fails too, so the machine or chance is the cause.")
        if verdict == "skipped":
            raise NoCulprit(
                f"The good end cannot be judged ({self.trials[-1].reason}). Name another with --good."
            )
        if good not in self.absent:
            self._absent_means = "skipped"

    def search(self, line: Line) -> Answer:
        last = len(line.labels) - 1
        # The start is bad too in one case of ten, which only a flaky failure can hide.
        search = Search((Tally(),) * (last + 1), line.weights or [last / 10, *[1] * last], self._steady)
        known = {index: line.candidate(index) for index in (0, last)}
        asked: set[tuple[int, int]] = set()
        while (index := (search := self._informed(search, known)).next_trial()) is not None:
            self._note_stretch(line, search)
            if line.can_differ and (stretch := _stretch_to_pass_over(search, index, line.can_differ, asked)):
                self.progress.say(f"The use map passes over {counted(stretch[1] - stretch[0], 'commit')}.")
                search = search.passing_over(*stretch)
                continue
            is_new = index not in known
            candidate = known[index] = line.candidate(index)
            if candidate is None:
                self._add(Trial(line.labels[index], "skipped", "no set of packages resolves"))
            elif not (is_new and candidate in self.tallies):
                self.verdict(candidate, line.labels[index], search.trials_left)
        self._note_stretch(line, search)
        return search.answer

    def verdict(
        self, candidate: Candidate, label: str, left: Callable[[], int] | None = None
    ) -> TrialVerdict:
        """If the candidate lacks the test, the test's former ids are tried in turn."""
        ids = [self.symptom.test, *self._former_tests]
        for older in ids[ids.index(self.test_at(candidate)) + 1 :]:
            run, result = self._run(candidate, self.scope_at(candidate), label, left)
            if result.judge(self._symptom_at(candidate)) != ("absent", NOT_THERE):
                return self._note(run, result, label)
            self._add(_trial(run, result, label, "absent", f"it has no {self.test_at(candidate)}"))
            self._tests[candidate] = older
        return self._note(*self._run(candidate, self.scope_at(candidate), label, left), label)

    def tried(self, line: Line, index: int, times: int = 1) -> Candidate | None:
        """A line's candidate, once it has had so many trials."""
        if candidate := line.candidate(index):
            tally = self.tallies[candidate]
            for _ in range(times - tally.judged - tally.skipped):
                self.verdict(candidate, line.labels[index])
        return candidate

    def test_at(self, candidate: Candidate) -> str:
        return self._tests.get(candidate, self.symptom.test)

    def scope_at(self, candidate: Candidate) -> Scope:
        return self._scope_of(self._tests[candidate]) if candidate in self._tests else self.scope

    def find_test_in(self, file: str, lacking: Candidate, having: Candidate) -> str:
        """Run a file of a candidate that lacks the test, and give the id that stands for the test there."""
        label = f"{file}, just before the test appears"
        run, result = self._run(lacking, self._scope_of(file), label)
        known = (self.symptom.test, *self._former_tests)
        found = next((test for test in result.stand_ins(self._symptom_at(having)) if test not in known), "")
        outcome, reason = result.judge(replace(self.symptom, test=found)) if found else ("absent", NOT_THERE)
        self._add(_trial(run, result, label, outcome, reason))
        return found

    def follow_rename(self, former_test: str) -> None:
        """The candidates that lacked the test are judged again, by this id."""
        self._former_tests.append(former_test)
        for candidate in [candidate for candidate, reason in self.absent.items() if reason == NOT_THERE]:
            del self.absent[candidate], self.tallies[candidate]
            self._tests[candidate] = former_test

    def other_failure_of(self, label: str) -> str:
        """The message with which the test failed there, if it was not the one that is traced."""
        reasons = (trial.reason for trial in self.trials if trial.tested == label)
        return next((text.removeprefix(ANOTHER_WAY) for text in reasons if text.startswith(ANOTHER_WAY)), "")

    def failure_rate(self) -> tuple[int, int]:
        """How often the candidates that have failed did so, and how often they were judged."""
        total = _total([tally for tally in self.tallies.values() if tally.failed])
        return total.failed, total.judged

    @property
    def is_flaky(self) -> bool:
        failed, judged = self.failure_rate()
        return failed < judged

    def _note_stretch(self, line: Line, search: Search) -> None:
        if not line.is_check:
            first_bad = next(index for index, tally in enumerate(search.tallies) if tally.failed)
            good = max((index for index in range(first_bad) if search.tallies[index].passed), default=0)
            self.so_far = Stretch(line.labels[good], line.labels[first_bad], max(first_bad - good, 1))

    def _symptom_at(self, candidate: Candidate) -> Symptom:
        return replace(self.symptom, test=self.test_at(candidate))

    def _scope_of(self, target: str) -> Scope:
        return Scope((self.symptom.phase,), (*without_targets(list(self.scope.pytest_arguments)), target))

    @property
    def _steady(self) -> float:
        return _STEADY_TEST if self.symptom.test else _STEADY_STEP

    def _informed(self, search: Search, known: dict[int, Candidate | None]) -> Search:
        """The search with every trial so far. Where neighbours are one candidate, the first stands for it."""
        tallies, counted_once = [Tally()] * len(search.tallies), set()
        for index, candidate in sorted(known.items()):
            if candidate is None or candidate in counted_once:
                tallies[index] = Tally(skipped=1)
            else:
                tallies[index] = self.tallies.get(candidate, Tally())
                counted_once.add(candidate)
        others = [tally for item, tally in self.tallies.items() if tally.failed and item not in counted_once]
        return replace(search, tallies=tuple(tallies), elsewhere=_total([self._history, *others]))

    def _run(
        self, candidate: Candidate, scope: Scope, label: str, left: Callable[[], int] | None = None
    ) -> tuple[JournalEntry, RunResult]:
        number = len(self.trials) + 1
        return self.runner.run(
            candidate, scope, lambda: self.progress.begin(number, label, left() if left else None)
        )

    def _note(self, run: JournalEntry, result: RunResult, label: str) -> TrialVerdict:
        symptom = self._symptom_at(run.candidate)
        outcome, reason = result.judge(symptom)
        if outcome == "absent":
            self.absent[run.candidate] = reason
        if outcome == "failed":
            self.seeds[run.candidate] = run.seed
            self.messages[run.candidate].add(result.message_of(symptom))
        verdict = self._absent_means if outcome == "absent" else outcome
        self.tallies[run.candidate] = self.tallies[run.candidate].plus(verdict)
        self._add(_trial(run, result, label, verdict, reason))
        return verdict

    def _add(self, trial: Trial) -> None:
        self.trials.append(trial)
        self.progress.end(len(self.trials), trial)

    def _first_failure(self, bad: Candidate, scope: Scope) -> tuple[JournalEntry, RunResult]:
        for _ in range(TRIES_OF_A_TEST if scope.pytest_arguments else 1):
            run, result = self._run(bad, scope, "the bad end")
            if scope.pytest_arguments and (cause := result.mistake_in_arguments()):
                raise Failure(cause.message, cause.cure, detail=cause.detail)
            if result.record.status == "failed":
                return run, result
            self.tallies[bad] = self.tallies[bad].plus("passed")
            self._add(_trial(run, result, "the bad end", "passed", ""))
        raise NoCulprit(
            f"The bad end passes here ({counted(len(self.trials), 'trial')}). "
            "Either --good and --bad are swapped, or the machine or chance is the cause."
        )

    def _scopes(self, request: BisectRequest, red: RunResult, folder: Path) -> Iterator[tuple[Scope, int]]:
        """What might show the failure, the cheapest first, each with the tries that it is worth."""
        symptom = self.symptom
        arguments = tuple(word for word in red.record.pytest_arguments if word not in _NOT_FOR_TRIALS)
        if not symptom.test:
            own = [item.name for item in request.plan.actions if symptom.step.partition(" ")[2] == item.name]
            yield Scope(tuple(own), arguments, last_step=symptom.step), TRIES_OF_MORE
            return
        yield Scope((symptom.phase,), (*without_targets(list(arguments)), symptom.test)), TRIES_OF_A_TEST
        if order_file(folder, symptom.phase).is_file():
            self.progress.say("It passes alone. Trying it after the tests that ran before it.")
            yield Scope((symptom.phase,), arguments, replay=str(folder)), TRIES_OF_MORE

    def _fails(self, bad: Candidate, tries: int) -> bool:
        for _ in range(tries):
            run, result = self._run(bad, self.scope, "the bad end")
            if result.judge(self.symptom)[0] == "skipped":
                self.symptom = next(filter(None, map(self.symptom.loosened, result.symptoms())), self.symptom)
            verdict = self._note(run, result, "the bad end")
            if verdict == "skipped" or bad in self.absent:
                raise NoCulprit(f"The bad end no longer shows that failure here ({self.trials[-1].reason}).")
            if verdict == "failed":
                return True
        return False


def _trial(run: JournalEntry, result: RunResult, label: str, outcome: TrialOutcome, reason: str) -> Trial:
    names = {f"test {phase.name}" for phase in result.record.phases}
    in_tests = sum(step.seconds for step in result.record.steps if step.name in names)
    return Trial(label, outcome, reason, run.seconds, round(in_tests, 2), run.folder)


def _total(tallies: list[Tally]) -> Tally:
    return Tally(sum(tally.passed for tally in tallies), sum(tally.failed for tally in tallies))


def _stretch_to_pass_over(
    search: Search, index: int, can_differ: Callable[[int, int], bool], asked: set[tuple[int, int]]
) -> tuple[int, int] | None:
    """The commits between the next one to try and a judged neighbour, if they cannot matter."""
    judged = [other for other, tally in enumerate(search.tallies) if tally.judged]
    if index in judged:
        return None
    below = [(other, index) for other in judged if other < index][-1:]
    above = [(index, other) for other in judged if other > index][:1]
    for stretch in (*below, *above):
        if stretch not in asked:
            asked.add(stretch)
            if not can_differ(*stretch):
                return stretch
    return None
