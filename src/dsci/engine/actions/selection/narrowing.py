"""`--changed`: the steps that choose the tests, and their part in each phase."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from dsci.engine.actions.selection.choice import ChangeImpact, Choice
from dsci.engine.actions.selection.from_payload import Snapshot
from dsci.engine.actions.selection.origin import fitting_map, this_machine
from dsci.engine.actions.selection.probing import take_snapshot
from dsci.engine.actions.selection.recording import Recording
from dsci.engine.actions.selection.use_map import NoChoice
from dsci.engine.actions.selection.versions import WorkingFiles
from dsci.engine.actions.testing.plugin import PhasePlugin
from dsci.engine.core.plan import Plan
from dsci.engine.core.shell import Shell
from dsci.engine.core.step import Description, StepRunner
from dsci.engine.prepare.prepared import Prepared, PreparedStep
from dsci.host.git import Git
from dsci.host.json_files import write_json
from dsci.model.case import Case
from dsci.model.errors import Failure
from dsci.model.job import Phase
from dsci.model.record import PhaseResult, Selected
from dsci.model.source import Checkout, GitRef
from dsci.store.failures import WHOLE_PHASE


def plugin_for(plan: Plan, shell: Shell, run_step: StepRunner) -> PhasePlugin:
    is_checkout = isinstance(plan.source, Checkout) and (plan.source.path / ".git").exists()
    if plan.options.record_use:
        if not (is_checkout or isinstance(plan.source, GitRef)):
            raise Failure(f"--record-use ties its map to a commit, and {plan.source} has none.")
        return Recording()
    if plan.options.changed is None:
        return PhasePlugin()
    if not (is_checkout and isinstance(plan.source, Checkout)):
        raise Failure(f"--changed needs a git checkout, and {plan.source} is none.")
    return run_step(ChooseTests(plan, shell, plan.source.path))


@dataclass(frozen=True)
class ChooseTests:
    plan: Plan
    shell: Shell
    checkout: Path
    name = "choose tests"

    def perform(self) -> PhasePlugin:
        plan, log = self.plan, self.shell.log
        git = Git(self.checkout)
        base = git.merge_base(plan.options.changed or git.base_branch("Name the base with --changed REF."))
        selected = log.findings.selected = Selected(base)
        try:
            change = ChangeImpact(
                fitting_map(plan), self.checkout, base, WorkingFiles(self.checkout, plan.home)
            )
        except NoChoice as refusal:
            selected.why_all = refusal.cause.message
            log.tell(f"Running every test. {selected.why_all}")
            return PhasePlugin()
        log.findings.partial = True
        selected.map_commit = change.use.origin.commit
        if change.use.format == 1:
            log.note("The map is of an earlier release, so it leaves out few tests. --record-use renews it.")
        phases = {phase.name for phase in plan.phases}
        if change.start_ups_to_compare(phases):
            log.conclude("code that runs on import has changed")
            return _AwaitingSnapshots(change)
        choice = _choose(plan, self.shell, change, {})
        has_work = (
            any(test.phase in phases for test in choice.chosen)
            or plan.stored_failures
            # Only pytest can tell whether these name any test.
            or plan.options.pytest_arguments
            or plan.actions != plan.phases
            or plan.precompiles
        )
        if is_idle := change.is_empty and not has_work:
            selected.left_out_unprepared = sum(test.phase in phases for test in choice.left_out)
        return Narrowing(choice, is_idle)

    def describe(self) -> Description:
        base = self.plan.options.changed or "the main branch"
        yield f"Leaves out the tests that the change since {base} cannot affect."
        yield "If code that runs on import has changed, a later step collects the tests to see its effects."
        yield "`invoke affected --tests` lists the tests that would run."

    def dry_result(self) -> PhasePlugin:
        return Narrowing(Choice({}, [], []))


@dataclass(frozen=True)
class _AwaitingSnapshots(PhasePlugin):
    change: ChangeImpact

    def completed(self, prepared: Prepared, run_step: StepRunner) -> PhasePlugin:
        return run_step(CompareImports(prepared, self.change))


@dataclass(frozen=True)
class CompareImports(PreparedStep):
    change: ChangeImpact
    name = "compare imports"

    def perform(self) -> PhasePlugin:
        return Narrowing(
            _choose(self.plan, self.shell, self.change, new_snapshots(self.prepared, self.change))
        )

    def describe(self) -> Description:
        yield "Has pytest collect the tests, and compares what the imports leave behind with the map."

    def dry_result(self) -> PhasePlugin:
        return Narrowing(Choice({}, [], []))


def new_snapshots(prepared: Prepared, change: ChangeImpact) -> dict[str, Snapshot]:
    """Those that could be taken. Each is taken as the map's was."""
    plan, snapshots = prepared.plan, {}
    for key in change.start_ups_to_compare({phase.name for phase in plan.phases}):
        recorded = change.use.start_ups[key]
        phase = next(phase for phase in plan.job.all_phases if phase.name == recorded.phase)
        if snapshot := take_snapshot(prepared, phase, recorded.targets, recorded.ignores):
            snapshots[key] = snapshot
    return snapshots


def _choose(plan: Plan, shell: Shell, change: ChangeImpact, snapshots: Mapping[str, Snapshot]) -> Choice:
    choice, log = change.choose(snapshots, this_machine(plan, shell)), shell.log
    assert log.findings.selected
    log.findings.selected.not_run = choice.not_run
    log.conclude(f"{len(choice.chosen):,} of {len(change.use.tests):,} known tests")
    for test, reason in choice.chosen.items():
        log.say(f"{test.id}: {reason}", live=False)
    return choice


@dataclass(frozen=True)
class Narrowing(PhasePlugin):
    choice: Choice
    is_idle: bool = False

    def attach(self, prepared: Prepared, phase: Phase) -> tuple[Prepared, Phase]:
        plugin = (
            "-p",
            "dsci_payload.recording.changed_plugin",
            f"--dsci-changed={_request_file(prepared.plan)}",
        )
        return prepared, replace(phase, arguments=(*phase.arguments, *plugin))

    @contextmanager
    def around(self, prepared: Prepared, result: PhaseResult, cases: Mapping[str, Case]) -> Iterator[None]:
        plan = prepared.plan
        chosen = {test.id: test for test in self.choice.chosen if test.phase == result.name}
        failed = [test.id for test in plan.stored_failures if test.phase == result.name]
        count = plan.workspace.temporary / "changed.count"
        count.unlink(missing_ok=True)
        left_out = {test.id for test in self.choice.left_out if test.phase == result.name}
        request = {
            # Red must not turn green unrun.
            "left_out": [] if WHOLE_PHASE in failed else sorted(left_out.difference(failed)),
            "order": list(dict.fromkeys([*failed, *chosen])),
            "place_of_new_tests": len(failed),
            "count": str(count),
        }
        write_json(_request_file(plan), request)
        try:
            yield
        finally:
            result.left_out = int(count.read_text()) if count.exists() else 0
        passed_before = [name for name in cases if name in chosen and chosen[name].outcome == "passed"]
        is_whole = not plan.options.shard or plan.options.shard[1] == 1
        if is_whole and passed_before and all(case.outcome == "skipped" for case in cases.values()):
            raise Failure(
                f"{result.name} tested nothing: all {len(cases)} chosen tests were skipped, "
                f"though {passed_before[0]} passed when the map was recorded.",
                detail=cases[passed_before[0]].message,
            )


def _request_file(plan: Plan) -> Path:
    return plan.workspace.temporary / "changed.request"
