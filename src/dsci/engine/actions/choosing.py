"""The steps that choose the tests for `--changed` and `--budget`."""

from collections.abc import Mapping
from dataclasses import dataclass

from dsci.engine.actions.budget.spending import OrderTests
from dsci.engine.actions.selection.change import Change
from dsci.engine.actions.selection.choice import ChangeImpact, Choice
from dsci.engine.actions.selection.effects import is_prose_or_tool
from dsci.engine.actions.selection.fit import FittingMap, fitting_map
from dsci.engine.actions.selection.from_payload import Snapshot
from dsci.engine.actions.selection.narrowing import Narrowing
from dsci.engine.actions.selection.probing import take_snapshot
from dsci.engine.actions.selection.published import fetch_newest
from dsci.engine.actions.selection.recording import Recording
from dsci.engine.actions.selection.use_map import NoChoice
from dsci.engine.actions.testing.plugin import PhasePlugin
from dsci.engine.core.plan import Plan
from dsci.engine.core.shell import Shell
from dsci.engine.core.step import Description, StepRunner
from dsci.engine.prepare.prepared import Prepared, PreparedStep
from dsci.model.errors import Failure
from dsci.model.record import Selected
from dsci.model.source import Checkout, GitRef

# A snapshot takes about 0.01 s for each test. A budget pays for one only if it is four times as long.
_BUDGET_FOR_A_SNAPSHOT_OF_ONE_TEST = 0.04


def plugin_for(plan: Plan, shell: Shell, run_step: StepRunner) -> PhasePlugin:
    if plan.options.record_use:
        is_checkout = isinstance(plan.source, Checkout) and (plan.source.path / ".git").exists()
        if not (is_checkout or isinstance(plan.source, GitRef)):
            raise Failure(f"--record-use ties its map to a commit, and {plan.source} has none.")
        return Recording()
    if not plan.job.all_phases:
        return PhasePlugin()
    return run_step(ChooseTests(plan, shell))


def find_map(plan: Plan, shell: Shell, change: Change) -> FittingMap:
    """Fetches the newest first. Raises NoChoice if none fits."""
    problem = "" if plan.options.offline else fetch_newest(plan, shell, change.git, change.base.id)
    try:
        found = fitting_map(plan, shell, change.git, change.base.id)
    except NoChoice as refusal:
        raise NoChoice(f"{refusal.cause.message} {problem}".rstrip()) from refusal
    if problem:
        shell.log.note(problem)
    return found


@dataclass(frozen=True)
class ChooseTests:
    plan: Plan
    shell: Shell
    name = "choose tests"

    def perform(self) -> PhasePlugin:
        plan, log, change = self.plan, self.shell.log, Change.of_plan(self.plan)
        selected = log.findings.selected = Selected(change.base.id)
        if plan.options.budget and not change.files:
            return self._without_a_change(change)
        try:
            found = find_map(plan, self.shell, change)
        except NoChoice as refusal:
            return self._without_a_map(change, selected, refusal.cause.message)
        log.findings.partial = True
        selected.map_commit = found.use.origin.commit
        if found.use.format == 1:
            log.note("The map is of an earlier release, so it leaves out few tests. --record-use renews it.")
        impact = ChangeImpact(found.use, change.now.root, change.base.id, change.now)
        phases = {phase.name for phase in plan.phases}
        if plan.options.budget:
            is_affected = bool(impact.own_effects)
        else:
            is_affected = not impact.is_empty or any(
                test.phase in phases for test in impact.choose({}).chosen
            )
        if not (is_affected or self._has_other_work):
            selected.left_out_unprepared = sum(test.phase in phases for test in found.use.tests)
            return _Idle()
        return _Mapped(change, found, impact)

    def describe(self) -> Description:
        Change.checkout_of(self.plan)
        base = self.plan.options.changed or "the base branch"
        if not self.plan.options.offline:
            yield "Fetches the newest published map, if there is one."
        yield f"Leaves out the tests that the change since {base} cannot affect."
        yield "If code that runs on import has changed, a later step collects the tests to see its effects."
        yield "`dsci affected --tests` lists the tests that would run."
        if budget := self.plan.options.budget:
            yield f"Spends about {budget:g} s on them, the most likely to fail first. With no map it guesses."

    def dry_result(self) -> PhasePlugin:
        return PhasePlugin() if self.plan.options.budget else Narrowing(Choice({}, [], []))

    def _without_a_map(self, change: Change, selected: Selected, why: str) -> PhasePlugin:
        plan, log = self.plan, self.shell.log
        if not (change.files or plan.options.pytest_arguments or plan.options.shard):
            return self._without_a_change(change)
        if not plan.options.budget:
            selected.why_all = why
            log.tell(f"Running every test. {why} `--budget 60` would guess, and --record-use makes a map.")
            return PhasePlugin()
        if all(map(is_prose_or_tool, change.files)) and not self._has_other_work:
            return self._without_a_change(change)
        log.findings.partial, selected.why_guessed = True, why
        log.conclude("there is no map, so it guesses")
        return _Unmapped(change)

    def _without_a_change(self, change: Change) -> PhasePlugin:
        self.shell.log.findings.partial = True
        return _Unmapped(change) if self._has_other_work else _Idle()

    @property
    def _has_other_work(self) -> bool:
        plan = self.plan
        # Only pytest can tell whether its arguments name any test.
        has_own_tests = plan.stored_failures or plan.options.pytest_arguments
        return bool(has_own_tests or plan.actions != plan.phases or plan.precompiles)


class _Idle(PhasePlugin):
    is_idle = True


@dataclass(frozen=True)
class _Unmapped(PhasePlugin):
    change: Change

    def completed(self, prepared: Prepared, run_step: StepRunner) -> PhasePlugin:
        return run_step(OrderTests(prepared, self.change))


@dataclass(frozen=True)
class _Mapped(PhasePlugin):
    change: Change
    found: FittingMap
    impact: ChangeImpact

    def completed(self, prepared: Prepared, run_step: StepRunner) -> PhasePlugin:
        plan, impact, log = prepared.plan, self.impact, prepared.shell.log
        snapshots = (
            run_step(CompareImports(prepared, impact)) if wants_snapshots(plan, self.found, impact) else {}
        )
        choice = impact.choose(snapshots, self.found.is_exact)
        if plan.options.budget:
            return run_step(OrderTests(prepared, self.change, impact, choice))
        assert log.findings.selected
        log.findings.selected.not_run = choice.not_run
        return Narrowing(choice, self.found.is_exact)


def wants_snapshots(plan: Plan, found: FittingMap, impact: ChangeImpact) -> bool:
    budget = plan.options.budget
    has_time = not budget or budget >= _BUDGET_FOR_A_SNAPSHOT_OF_ONE_TEST * len(found.use.tests)
    phases = {phase.name for phase in plan.phases}
    return has_time and found.has_comparable_snapshots and bool(impact.start_ups_to_compare(phases))


@dataclass(frozen=True)
class CompareImports(PreparedStep):
    impact: ChangeImpact
    name = "compare imports"

    def perform(self) -> Mapping[str, Snapshot]:
        return new_snapshots(self.prepared, self.impact)

    def describe(self) -> Description:
        yield "Has pytest collect the tests, and compares what the imports leave behind with the map."

    def dry_result(self) -> Mapping[str, Snapshot]:
        return {}


def new_snapshots(prepared: Prepared, impact: ChangeImpact) -> dict[str, Snapshot]:
    """Those that could be taken. Each is taken as the map's was."""
    plan, snapshots = prepared.plan, {}
    for key in impact.start_ups_to_compare({phase.name for phase in plan.phases}):
        recorded = impact.use.start_ups[key]
        phase = next((phase for phase in plan.job.all_phases if phase.name == recorded.phase), None)
        if phase and (snapshot := take_snapshot(prepared, phase, recorded.targets, recorded.ignores)):
            snapshots[key] = snapshot
    return snapshots
