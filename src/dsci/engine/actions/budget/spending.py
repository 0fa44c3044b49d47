"""A budget's part in each test phase."""

import math
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate
from pathlib import Path

from dsci.engine.actions.budget.candidates import Candidates, PhaseTests, failures_not_to_repeat
from dsci.engine.actions.budget.order import SECONDS_OF_A_LONG_TEST, Candidate, in_order
from dsci.engine.actions.selection.change import Change
from dsci.engine.actions.selection.choice import ChangeImpact, Choice
from dsci.engine.actions.testing.chosen import Budget, ChosenTests, Why, targets_of
from dsci.engine.actions.testing.plugin import PhasePlugin
from dsci.engine.core.plan import Plan, workers_for
from dsci.engine.core.step import Description
from dsci.engine.prepare.prepared import Prepared, PreparedStep
from dsci.engine.prepare.sources.targets import narrowed_to
from dsci.model.case import Case
from dsci.model.job import DEEPSPEED, Action, Phase
from dsci.model.record import PhaseResult
from dsci.store.failures import WHOLE_PHASE

# Tests may be quicker here than expected, so pytest collects this many times what should fit.
_SPARE = 3


@dataclass(frozen=True)
class OrderTests(PreparedStep):
    change: Change
    # None without a map.
    impact: ChangeImpact | None = None
    choice: Choice | None = None
    name = "order tests"

    def perform(self) -> PhasePlugin:
        plan, log = self.plan, self.shell.log
        phases = [
            PhaseTests(one, plan.workspace.tree(one.project), targets_of(plan, one)) for one in plan.phases
        ]
        found = Candidates(self.change, plan.workspace.tree(DEEPSPEED), self.impact, self.choice)
        ordered = in_order(found.of(phases)) if self.change.files else []
        known = [
            Candidate(test.phase, test.id, 0.0, "failed in an earlier run")
            for test in plan.stored_failures
            if test.id != WHOLE_PHASE
        ]
        broken = {test.phase for test in plan.stored_failures if test.id == WHOLE_PHASE}
        # A budget cannot repeat a whole phase, but any test shows whether its pytest starts and ends.
        known += [
            replace(one, reason="its phase broke in an earlier run")
            for tests in phases
            if tests.phase.name in broken
            for one in found.quickest_of(tests)
        ]
        taken = {(one.phase, one.id) for one in known}
        ordered = [*known, *(one for one in ordered if (one.phase, one.id) not in taken)]
        if self.impact and log.findings.selected:
            log.findings.selected.not_run = self.impact.not_run_by(0)
            passed_over = {(test.phase, test.id) for test in failures_not_to_repeat(self.impact.use)}
            log.findings.selected.failed_in_map = len(passed_over - {(one.phase, one.id) for one in ordered})
        for one in ordered:
            log.say(f"{one.id}: {one.reason}", live=False)
        return Spending(self, ordered, plan.options.budget or math.inf)

    def describe(self) -> Description:
        yield "Puts the tests that are most likely to fail first."

    def dry_result(self) -> PhasePlugin:
        return PhasePlugin()


@dataclass
class Spending(PhasePlugin):
    step: OrderTests
    ordered: list[Candidate]
    seconds_left: float
    _phases_begun: set[str] = field(default_factory=set)
    _ran: set[tuple[str, str]] = field(default_factory=set)

    def in_order(self, actions: list[Action]) -> list[Action]:
        """The phase with the most promising test comes first. A command may be what a phase needs."""
        if not all(isinstance(action, Phase) for action in actions):
            return actions
        names = list(dict.fromkeys([*(one.phase for one in self.ordered), *(one.name for one in actions)]))
        return sorted(actions, key=lambda action: names.index(action.name))

    def narrowed(self, prepared: Prepared, phase: Phase, chosen: ChosenTests) -> ChosenTests:
        plan, root = prepared.plan, prepared.plan.workspace.tree(phase.project)
        own = [one for one in self.ordered if one.phase == phase.name]
        names = {one.file for one in own}
        files = {name: narrowed_to(chosen.paths, [name], root / phase.folder, root) for name in names}
        own = [one for one in own if files[one.file]]
        failures = [test.id for test in plan.stored_failures_of(phase.name)]
        self._phases_begun.add(phase.name)
        seconds = self._seconds_for(phase)
        given = self._worth_collecting(plan, phase, own, seconds, failures)
        assert prepared.shell.log.findings.selected
        prepared.shell.log.findings.selected.uncollected += len(own) - len(given)
        mapped = (
            [test.id for test in self.step.impact.use.tests if test.phase == phase.name]
            if self.step.impact
            else None
        )
        return replace(
            chosen,
            why=chosen.why if chosen.repeats_failures else Why.BUDGET,
            paths=list(dict.fromkeys(path for one in given for path in files[one.file])),
            budget=Budget(
                seconds,
                [one.id for one in given],
                [one.cost for one in given],
                failures,
                mapped,
                str(_clock(plan, phase.name)),
            ),
        )

    @contextmanager
    def around(self, prepared: Prepared, result: PhaseResult, cases: Mapping[str, Case]) -> Iterator[None]:
        selected, impact, choice = prepared.shell.log.findings.selected, self.step.impact, self.step.choice
        assert selected
        try:
            yield
        finally:
            if (clock := _clock(prepared.plan, result.name)).is_symlink():
                spent = time.monotonic() - float(os.readlink(clock))
                self.seconds_left -= spent
                selected.seconds_spent = round(selected.seconds_spent + spent, 3)
            self._ran |= {(result.name, name) for name, case in cases.items() if case.outcome != "skipped"}
            if impact and choice:
                result.left_out = sum(test.phase == result.name for test in choice.left_out)
                selected.not_run = impact.not_run_by(
                    impact.use.those(lambda one: (one.phase, one.id) in self._ran)
                )

    def _seconds_for(self, phase: Phase) -> float:
        """What the later phases can spare. A long test in an earlier phase does not take this one's share."""
        later = sum(seconds for name, seconds in self._shares.items() if name not in self._phases_begun)
        return max(self._shares[phase.name], self.seconds_left - later)

    @cached_property
    def _shares(self) -> dict[str, float]:
        """By phase: the time of its part of the first candidates, which together fill the budget."""
        phases = {phase.name: phase for phase in self.step.plan.phases}
        shares = dict.fromkeys(phases, 0.0)
        for one in filter(self._is_short_enough, self.ordered):
            left = self.seconds_left - sum(shares.values())
            shares[one.phase] += min(left, self._share_of_the_clock(phases[one.phase], one))
        return shares

    def _worth_collecting(
        self, plan: Plan, phase: Phase, own: list[Candidate], seconds: float, failures: list[str]
    ) -> list[Candidate]:
        own = list(filter(self._is_short_enough, own))
        starts = accumulate((self._share_of_the_clock(phase, one) for one in own), initial=0.0)
        # Nothing says which tests the user's -k leaves.
        files = {
            one.file
            for one, start in zip(own, starts, strict=False)
            if start < seconds * _SPARE or one.id in failures or plan.is_narrowed
        }
        return [one for one in own if one.file in files]

    def _is_short_enough(self, one: Candidate) -> bool:
        longest = max(SECONDS_OF_A_LONG_TEST, self.step.plan.options.budget or 0.0)
        return one.seconds <= longest or (one is self.ordered[0] and one.relevance == 1)

    def _share_of_the_clock(self, phase: Phase, one: Candidate) -> float:
        plan, hardware = self.step.plan, self.step.prepared.hardware
        return one.cost / max(1, workers_for(plan, phase, plan.device_count(hardware), hardware.cores))


def _clock(plan: Plan, phase: str) -> Path:
    return plan.workspace.temporary / f"{phase}.clock"
