"""`--changed`: the step that chooses the tests, and its part in each phase."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from dsci.engine.actions.selection.choice import Choice, choose
from dsci.engine.actions.selection.origin import fitting_map, this_machine
from dsci.engine.actions.selection.recording import Recording
from dsci.engine.actions.selection.use_map import NoChoice
from dsci.engine.actions.selection.versions import WorkingFiles
from dsci.engine.actions.testing.plugin import PhasePlugin
from dsci.engine.core.plan import Plan
from dsci.engine.core.shell import Shell
from dsci.engine.core.step import Description, StepRunner
from dsci.engine.prepare.prepared import Prepared
from dsci.host.git import Git
from dsci.model.case import Case
from dsci.model.errors import Failure
from dsci.model.job import Phase
from dsci.model.record import PhaseResult, Selected
from dsci.model.source import Checkout, GitRef
from dsci.store.failures import read_failures


def addon_for(plan: Plan, shell: Shell, run_step: StepRunner) -> PhasePlugin:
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
            use = fitting_map(plan)
            files = WorkingFiles(self.checkout, plan.home)
            choice = choose(use, self.checkout, base, files, this_machine(plan, self.shell))
        except NoChoice as refusal:
            selected.why_all = refusal.cause.message
            log.tell(f"Running every test. {selected.why_all}")
            return PhasePlugin()
        log.findings.partial = True
        selected.map_commit, selected.not_run = use.origin.commit, choice.not_run
        log.conclude(f"{len(choice.chosen):,} of {len(use.tests):,} known tests")
        for test, reason in choice.chosen.items():
            log.say(f"{test.id}: {reason}", live=False)
        is_idle = (
            choice.is_idle and plan.actions == plan.phases and not (plan.precompiles or plan.options.failed)
        )
        if is_idle:
            phases = {phase.name for phase in plan.phases}
            selected.left_out_unprepared = sum(test.phase in phases for test in choice.left_out)
        return Narrowing(choice, is_idle)

    def describe(self) -> Description:
        base = self.plan.options.changed or "the main branch"
        yield f"Leaves out the tests that the change since {base} cannot affect."
        yield "`invoke affected --tests` lists the others."

    def dry_result(self) -> PhasePlugin:
        return Narrowing(Choice({}, [], [], is_idle=False))


@dataclass(frozen=True)
class Narrowing(PhasePlugin):
    choice: Choice
    is_idle: bool = False

    def attach(self, prepared: Prepared, phase: Phase) -> tuple[Prepared, Phase]:
        arguments = (
            "-p",
            "dsci_payload.recording.changed_plugin",
            f"--dsci-changed={_request_file(prepared.plan)}",
        )
        return prepared, replace(phase, arguments=(*phase.arguments, *arguments))

    @contextmanager
    def around(self, prepared: Prepared, result: PhaseResult, cases: Mapping[str, Case]) -> Iterator[None]:
        plan = prepared.plan
        chosen = {test.id: test for test in self.choice.chosen if test.phase == result.name}
        failed = [test.id for test in read_failures(plan.home, plan.identity) if test.phase == result.name]
        count = plan.workspace.temporary / "changed.count"
        count.unlink(missing_ok=True)
        left_out = {test.id for test in self.choice.left_out if test.phase == result.name}
        request = {
            # Red must not turn green unrun. But shards must choose alike, whatever their runners remember.
            "left_out": left_out if plan.options.shard else left_out - set(failed),
            "order": list(dict.fromkeys([*failed, *chosen])),
            "place_of_new_tests": len(failed),
            "count": str(count),
        }
        _request_file(plan).write_bytes(msgspec.json.encode(request))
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
