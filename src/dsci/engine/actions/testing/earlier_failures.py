"""Which earlier failures a phase has mended. A test that skips, or is not run, has not shown that."""

import shlex
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath

from dsci.engine.actions.testing.chosen import ChosenTests, Why
from dsci.engine.core.plan import Plan
from dsci.model.case import Case
from dsci.model.pytest_arguments import PytestArguments
from dsci.model.record import Cause, PhaseResult
from dsci.store.failures import WHOLE_PHASE, Conditions, FailedTest

_MOST_NAMED = 20


@dataclass(frozen=True)
class EarlierFailures:
    """Holds the stored failures of one phase against what the phase has just done."""

    plan: Plan
    chosen: ChosenTests
    result: PhaseResult
    cases: Mapping[str, Case]
    # The ids of the files that pytest imported, or tried to.
    files: Collection[str]

    def settled(self) -> list[str]:
        """Those that need not be repeated any more."""
        own = self.plan.stored_failures_of(self.result.name)
        return [test.id for test in own if not self._why_open(test) or self._is_lost_on_purpose(test)]

    def unmended(self) -> Cause | None:
        """A repeat that has no failure is green only if all that it was to repeat is mended."""
        if not self.chosen.repeats_failures or not self._is_clean or self.plan.options.accept_loss:
            return None
        unmended = [
            (test, why)
            for test in self.plan.failures_to_repeat
            if test.phase == self.result.name
            and (test.id in self.cases or self._was_wanted(test))
            and (why := self._why_open(test))
        ]
        if not unmended:
            return None
        first, why = unmended[0]
        return Cause(
            f"{first.id or first.phase} failed earlier and is not mended: {why}.",
            self._cure(first),
            detail="\n".join(f"Nor is {test.id}: {why}." for test, why in unmended[1:_MOST_NAMED]),
        )

    def _why_open(self, test: FailedTest) -> str:
        """Empty if it is mended, or if it failed again and so is stored anew."""
        if test.id == WHOLE_PHASE:
            is_whole = not (self.result.narrowed or self.chosen.shard)
            return "" if is_whole and self._is_complete else "it was not run"
        if case := self.cases.get(test.id):
            if case.outcome == "passed" and test.replay and self._ran_alone:
                if not test.untried_on:
                    return "it passes alone, as it did when it failed among other tests"
                if (test.untried_on, test.conditions) == (
                    self.result.source,
                    Conditions.of(self.plan.options),
                ):
                    return "it passes alone, but nothing has changed since it failed among other tests"
            return _why_skipped(case)
        file, _, inner = test.id.partition("::")
        if file in self.cases:
            return _why_skipped(self.cases[file]) or "its file cannot be imported"
        if not inner:
            is_imported = any(PurePath(name).is_relative_to(file) for name in self.files)
            return "" if is_imported else "it was not imported"
        # A class that could not be collected.
        if test.id in self._classes:
            return ""
        # A function whose parameters have changed.
        others = self._functions.get(test.id.partition("[")[0])
        if others and self.chosen.repeats_failures and self._is_clean and self._was_wanted(test):
            return next(filter(None, map(_why_skipped, others)), "")
        return "it was not run"

    def _is_lost_on_purpose(self, test: FailedTest) -> bool:
        """The whole phase is green under the conditions of the failure, or the user accepts the loss."""
        options = self.plan.options
        if not (self._is_clean and self._was_wanted(test)) or self.chosen.shard or self.result.left_out:
            return False
        if self.chosen.repeats_failures:
            return options.accept_loss and (test.is_recent or not options.failed)
        return options.accept_loss or test.conditions == Conditions.of(options)

    def _was_wanted(self, test: FailedTest) -> bool:
        """The user chose no tests. The -m with which it failed is no choice, nor is a repeated one."""
        typed = self.plan.pytest
        markers = (None, _marker(test), self._repeated_marker)
        is_chosen = typed.last("-m") not in markers or typed.without("-m").chooses_tests
        return not is_chosen and self.chosen.why is not Why.REPLAY

    @cached_property
    def _repeated_marker(self) -> str | None:
        failures = self.plan.failures_to_repeat
        return _marker(failures[-1]) if failures and self.plan.options.failed else None

    def _cure(self, test: FailedTest) -> str:
        forget = "If it is meant to skip, or has a new name or none, forget it: add --accept-loss."
        if test.replay and test.id in self.cases and self.cases[test.id].outcome == "passed":
            return f"Run it in the order in which it failed: {shlex.join(['--replay', test.replay])}"
        if test.conditions.words and test.conditions != Conditions.of(self.plan.options):
            return f"It failed with {shlex.join(test.conditions.words)}.\n{forget}"
        return forget

    @cached_property
    def _functions(self) -> dict[str, list[Case]]:
        functions: dict[str, list[Case]] = {}
        for name, case in self.cases.items():
            functions.setdefault(name.partition("[")[0], []).append(case)
        return functions

    @cached_property
    def _classes(self) -> set[str]:
        return {function.rpartition("::")[0] for function in self._functions}

    @property
    def _is_complete(self) -> bool:
        """pytest got through all the chosen tests."""
        is_cut_short = self.result.tests.failed and self.plan.pytest.most_failures
        return self.result.status != "cancelled" and not (self.result.broke or is_cut_short)

    @property
    def _is_clean(self) -> bool:
        return self._is_complete and not self.result.tests.failed

    @property
    def _ran_alone(self) -> bool:
        return self.chosen.why is not Why.REPLAY and (bool(self.chosen.only) or len(self.cases) == 1)


def _marker(test: FailedTest) -> str | None:
    return PytestArguments.parse(test.conditions.pytest_arguments).last("-m")


def _why_skipped(case: Case) -> str:
    return f"now it skips ({case.message})" if case.outcome == "skipped" and not case.is_excused else ""
