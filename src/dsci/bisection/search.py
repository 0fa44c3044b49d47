"""Finding the first bad one in a line of candidates, where trials can be skipped and failures can be rare.

Candidates before the first bad one never show the failure. From it on, each trial shows it at one unknown
rate. Bayes' rule gives each candidate's chance of being the first bad one, and the next trial is the one that
is expected to tell most. For a failure that always shows, that is nearly a binary search.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Literal

TrialVerdict = Literal["passed", "failed", "skipped"]

WANTED_CONFIDENCE = 0.995
# Rare failures mislead most, so the search goes further once it has seen one.
WANTED_CONFIDENCE_IF_FLAKY = 0.998
MOST_TRIALS = 300
# What is left of a candidate's weight once a hint says that it cannot matter.
_UNLIKELY = 1e-4


@dataclass(frozen=True)
class Tally:
    passed: int = 0
    failed: int = 0
    skipped: int = 0

    def plus(self, verdict: TrialVerdict) -> "Tally":
        return replace(self, **{verdict: getattr(self, verdict) + 1})

    @property
    def judged(self) -> int:
        return self.passed + self.failed

    @property
    def is_worth_trying(self) -> bool:
        """One mishap does not write off a candidate that has been judged before."""
        return self.skipped <= self.judged


@dataclass(frozen=True)
class Answer:
    """The first bad candidate comes after `last_good`, and not after `first_bad`."""

    # -1 if no candidate is known to be good.
    last_good: int
    first_bad: int
    confidence: float


@dataclass(frozen=True)
class Search:
    """One moment of a search. The last candidate must have failed."""

    tallies: tuple[Tally, ...]
    # How likely each candidate was to be the first bad one before any trial. Only their ratios count.
    weights: Sequence[float]
    # The chance, before any trial, that the failure shows every time. Otherwise any rate is as likely.
    steady: float = 0.5
    # The trials of bad candidates that are not in this line. They tell of the rate.
    elsewhere: Tally = Tally()

    def after(self, index: int, verdict: TrialVerdict) -> "Search":
        tallies = list(self.tallies)
        tallies[index] = tallies[index].plus(verdict)
        return replace(self, tallies=tuple(tallies))

    def passing_over(self, before: int, last: int) -> "Search":
        """Make the candidates after `before` and up to `last` the last ones to be suspected."""
        weights = list(self.weights)
        weights[before + 1 : last + 1] = [_UNLIKELY] * (last - before)
        return replace(self, weights=weights)

    @cached_property
    def answer(self) -> Answer:
        """The likeliest candidate, or the likeliest stretch that skips leave undivided."""
        answers, last_good = [], -1
        for index, tally in enumerate(self.tallies[: len(self._chances)]):
            if tally.judged or not tally.skipped:
                answers.append(Answer(last_good, index, sum(self._chances[last_good + 1 : index + 1])))
                last_good = index
        return max(answers, key=lambda answer: answer.confidence)

    def next_trial(self) -> int | None:
        """The candidate to try now, or None if the search is over."""
        if sum(tally.judged for tally in self.tallies) >= MOST_TRIALS:
            return None
        answer = self.answer
        if answer.confidence < (WANTED_CONFIDENCE_IF_FLAKY if self._is_flaky else WANTED_CONFIDENCE):
            return self._most_telling()
        # However sure the weights make it, a culprit must be seen to fail and its parent to pass.
        if not self.tallies[answer.first_bad].failed and self.tallies[answer.first_bad].is_worth_trying:
            return answer.first_bad
        if answer.last_good >= 0 and not self.tallies[answer.last_good].passed:
            return answer.last_good
        return None

    def trials_left(self) -> int:
        """An estimate: plays the search to its end against the culprit in the middle of the chances."""
        culprit = next(index for index, total in enumerate(accumulate(self._chances)) if total >= 0.5)
        rate = self._rates[culprit] if self._is_flaky else 1.0
        search, count, failures_due = self, 0, 0.0
        while (index := search.next_trial()) is not None:
            failures_due += rate if index >= culprit else 0
            fails = index >= culprit and failures_due >= 1
            failures_due -= fails
            search, count = search.after(index, "failed" if fails else "passed"), count + 1
        return count

    @property
    def _is_flaky(self) -> bool:
        return bool(self._passes_from[-1])

    @cached_property
    def _failures(self) -> int:
        return self.elsewhere.failed + sum(tally.failed for tally in self.tallies)

    @cached_property
    def _passes_from(self) -> list[int]:
        """For each candidate up to the first that failed: the passes that were luck, if it is the culprit."""
        first_failed = next(index for index, tally in enumerate(self.tallies) if tally.failed)
        from_the_end = accumulate(tally.passed for tally in reversed(self.tallies))
        return [self.elsewhere.passed + passes for passes in from_the_end][::-1][: first_failed + 1]

    @cached_property
    def _chances(self) -> list[float]:
        likelihood = {passes: self._likelihood(self._failures, passes) for passes in set(self._passes_from)}
        odds = [self.weights[index] * likelihood[passes] for index, passes in enumerate(self._passes_from)]
        total = sum(odds)
        return [value / total for value in odds]

    @cached_property
    def _rates(self) -> list[float]:
        """For each candidate: how often a bad one fails, if it is the culprit."""
        rate = {
            passes: self._likelihood(self._failures + 1, passes) / self._likelihood(self._failures, passes)
            for passes in set(self._passes_from)
        }
        return [rate[passes] for passes in self._passes_from]

    def _likelihood(self, failures: int, passes: int) -> float:
        """The chance that bad candidates give these results, over all rates."""
        if_flaky = 1 / ((failures + passes + 1) * math.comb(failures + passes, passes))
        return (1 - self.steady) * if_flaky + (0 if passes else self.steady)

    def _most_telling(self) -> int | None:
        """The trial whose verdict has the most mutual information with the culprit's place."""
        skipped = [index for index, tally in enumerate(self.tallies) if not tally.is_worth_trying]
        gains, fails, noise = {}, 0.0, 0.0
        for index, (chance, rate) in enumerate(zip(self._chances, self._rates, strict=True)):
            fails += chance * rate
            noise += chance * _entropy(rate)
            if self.tallies[index].is_worth_trying:
                gains[index] = _entropy(fails) - noise
            if skipped and index in gains and not self.tallies[index].judged:
                # Commits that do not build come in stretches.
                distance = min(abs(index - other) for other in skipped)
                gains[index] *= distance / (distance + len(skipped))
        return max(gains, key=gains.__getitem__, default=None)


def _entropy(chance: float) -> float:
    return -sum(part * math.log2(part) for part in (chance, 1 - chance) if part > 0)
