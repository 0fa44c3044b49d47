"""The tests on which a budget could be spent: those that a map finds affected, and guesses for the rest."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from dsci.engine.actions.budget.likeness import likeness
from dsci.engine.actions.budget.order import SECONDS_OF_A_LONG_TEST, Candidate
from dsci.engine.actions.budget.outline import TestFunction, files_of, functions_in, functions_of
from dsci.engine.actions.selection.change import Change
from dsci.engine.actions.selection.choice import ChangeImpact, Choice
from dsci.engine.actions.selection.effects import is_prose_or_tool
from dsci.engine.actions.selection.use_map import MappedTest, UseMap, members, union
from dsci.engine.prepare.sources.targets import Targets
from dsci.model.job import DEEPSPEED, Phase

# Guessed times, for a test that starts ranks and for one that does not.
_SECONDS_WITH_RANKS, _SECONDS_ALONE = 3.0, 0.3
# A guess that is less like the change, compared with the best one, is not worth running.
_LEAST_LIKENESS = 0.1
_GUESSES_WITHOUT_A_CLUE = 3
_OF_LITTLE_RELEVANCE = 0.02
# Each further name costs a search of the source.
_MOST_NAMES = 20
_MOST_FAILURES_OF_A_MAP = 5


def failures_not_to_repeat(use: UseMap) -> set[MappedTest]:
    """A nightly with a hung test or many failures must not turn everyone's check slow and red."""
    failed = {test for test in use.tests if test.outcome == "failed"}
    are_many = len(failed) > _MOST_FAILURES_OF_A_MAP
    return {test for test in failed if are_many or test.seconds > SECONDS_OF_A_LONG_TEST}


@dataclass(frozen=True)
class PhaseTests:
    phase: Phase
    # Its project's tree.
    root: Path
    targets: Targets


@dataclass(frozen=True)
class Candidates:
    change: Change
    # DeepSpeed's tree, from which the map names its files.
    root: Path
    impact: ChangeImpact | None = None
    choice: Choice | None = None

    def of(self, phases: list[PhaseTests]) -> list[Candidate]:
        found = [
            (tests, one) for tests in phases for one in functions_of(tests.phase, tests.root, tests.targets)
        ]
        scores = likeness([function for _, function in found], self._versions)
        guesses = {
            (
                tests.phase.name,
                os.path.relpath(tests.root / function.file, self.root),
                function.name,
            ): self._guess(tests, function, score)
            for (tests, function), score in zip(found, scores, strict=True)
        }
        files = list(self._whole_files(phases, {function.file for _, function in found}))
        if self.impact and self.choice:
            return [*files, *self._by_the_map(self.impact, self.choice, guesses)]
        likely = [one for one in guesses.values() if one.is_urgent or one.likeness >= _LEAST_LIKENESS]
        # Any test shows whether DeepSpeed still imports.
        quickest = sorted(guesses.values(), key=lambda one: one.seconds)[:_GUESSES_WITHOUT_A_CLUE]
        return [*files, *(likely or quickest)]

    def quickest_of(self, tests: PhaseTests) -> list[Candidate]:
        guesses = (
            self._guess(tests, one, 0.0) for one in functions_of(tests.phase, tests.root, tests.targets)
        )
        return sorted(guesses, key=lambda one: one.seconds)[:_GUESSES_WITHOUT_A_CLUE]

    def _whole_files(self, phases: list[PhaseTests], with_tests: set[str]) -> Iterator[Candidate]:
        """A changed test file must still import, even if its text shows no test that the job runs."""
        waiting = self._versions.keys() - with_tests
        for tests in (one for one in phases if one.phase.project == DEEPSPEED):
            for file in sorted(waiting.intersection(files_of(tests.phase, tests.root, tests.targets))):
                name = os.path.relpath(file, tests.phase.folder or ".")
                yield Candidate(
                    tests.phase.name, name, _SECONDS_ALONE, "is new or has changed", is_urgent=True
                )

    def _guess(self, tests: PhaseTests, function: TestFunction, score: float) -> Candidate:
        test = f"{os.path.relpath(function.file, tests.phase.folder or '.')}::{function.name}"
        has_ranks = "Distributed" in f"{function.class_text}{function.text}"
        seconds = _SECONDS_WITH_RANKS if has_ranks else _SECONDS_ALONE
        guess = Candidate(tests.phase.name, test, seconds, "resembles the change", likeness=score)
        if tests.phase.project != DEEPSPEED or function.file not in self._versions:
            return guess
        before = self._earlier_functions.get((function.file, function.name))
        if not before or (before.text, before.class_text) != (function.text, function.class_text):
            return replace(guess, reason="is new or has changed", is_urgent=True, likeness=1.0)
        if before.file_text != function.file_text:
            return replace(guess, reason="its file has changed", likeness=1.0)
        return guess

    def _by_the_map(
        self, impact: ChangeImpact, choice: Choice, guesses: Mapping[tuple[str, str, str], Candidate]
    ) -> Iterator[Candidate]:
        effects, known = impact.own_effects, set()
        own = union(effect.tests | effect.after_start_up | effect.nearby for effect in effects)
        blocks, passed_over = self._blocks_by_test(impact), failures_not_to_repeat(impact.use)
        for index, test in enumerate(impact.use.tests):
            name = test.id.partition("[")[0].partition("::")[2]
            keys = [(test.phase, test.file, name), (test.phase, test.file, name.partition("::")[0])]
            known.update(keys)
            guess = next((guesses[key] for key in keys if key in guesses), None)
            has_changed = bool(guess and guess.is_urgent)
            if (reason := choice.chosen.get(test)) and (has_changed or test not in passed_over):
                is_relevant = own >> index & 1 and test.outcome != "skipped"
                yield Candidate(
                    test.phase,
                    test.id,
                    test.seconds,
                    reason,
                    is_urgent=has_changed or test.outcome == "failed",
                    likeness=guess.likeness if guess else 0.0,
                    blocks=blocks[test],
                    relevance=1.0 if is_relevant else _OF_LITTLE_RELEVANCE,
                )
        for key, guess in guesses.items():
            if key not in known:
                yield guess if guess.is_urgent else replace(guess, reason="is not in the map")

    def _blocks_by_test(self, impact: ChangeImpact) -> Mapping[MappedTest, int]:
        """Blocks that have the same tests count as one. To use a changed name counts as running a block."""
        effects = impact.own_effects
        names = sorted({name for effect in effects for name in effect.names})[:_MOST_NAMES]
        sets = {tests for effect in effects for tests in (effect.tests, *effect.by_block)}
        blocks: dict[MappedTest, int] = defaultdict(int)
        for number, tests in enumerate(sorted({*sets, *map(impact.users_of, names)})):
            for index in members(tests):
                blocks[impact.use.tests[index]] |= 1 << number
        return blocks

    @cached_property
    def _versions(self) -> dict[str, tuple[str, str]]:
        """The old and the new text of each changed file."""
        files = [path for path in self.change.files if not is_prose_or_tool(path)]
        old, new = self.change.base.read(files), self.change.now.read(files)
        return {path: (_text(old.get(path, b"")), _text(new.get(path, b""))) for path in files}

    @cached_property
    def _earlier_functions(self) -> dict[tuple[str, str], TestFunction]:
        versions = self._versions.items()
        return {(path, one.name): one for path, (old, _) in versions for one in functions_in(path, old)}


def _text(content: bytes) -> str:
    return content.decode(errors="replace").replace("\r\n", "\n")
