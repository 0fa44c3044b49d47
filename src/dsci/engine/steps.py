"""The steps of a job, in order. A run and `--dry-run` both go through this module."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from dsci.engine.actions.command import RunProgram
from dsci.engine.actions.ds_report import AwaitDsReport, StartDsReport
from dsci.engine.actions.line_coverage import ReportCoverage, StartCoverage
from dsci.engine.actions.release_tag import VerifyReleaseTag
from dsci.engine.actions.sdist import MakeSdist
from dsci.engine.actions.sign_offs import VerifySignOffs
from dsci.engine.actions.testing.empty_phases import EarlierPhases, in_promising_order
from dsci.engine.actions.testing.phase import RunTests
from dsci.engine.actions.testing.plugin import PhasePlugin
from dsci.engine.actions.verify import VerifyOps
from dsci.engine.core.plan import Plan
from dsci.engine.core.shell import Shell
from dsci.engine.core.step import Step, StepRunner
from dsci.engine.prepare.machine import CheckMachine
from dsci.engine.prepare.packages.step import MakeVirtualenv
from dsci.engine.prepare.prepared import Prepared
from dsci.engine.prepare.projects.companion import InstallCompanion
from dsci.engine.prepare.projects.deepspeed import BuildDeepSpeed, InstallDeepSpeed
from dsci.engine.prepare.projects.install import CheckPins
from dsci.engine.prepare.projects.jit import PrepareJitOps
from dsci.engine.prepare.sources.step import FetchSources
from dsci.engine.prepare.toolchain.step import ProvideToolchain
from dsci.model.errors import Cause, Failure
from dsci.model.job import Action, BuildSdist, CheckReleaseTag, CheckSignOffs, Phase, RunCommand


def run_steps(plan: Plan, shell: Shell, run_step: StepRunner) -> None:
    plugin = _plugin_for(plan, shell, run_step)
    if plugin.is_idle:
        return
    prepared = prepare_virtualenv(plan, shell, run_step)
    if plan.installs_deepspeed:
        prepared = install_projects(prepared, run_step)
    if plan.options.install_only:
        return
    # Tests that the user chose show soon enough whether DeepSpeed imports.
    runs_ds_report = plan.installs_deepspeed and not (
        plan.phases and (plan.is_narrowed or plan.is_interactive)
    )
    with _ds_report_in_background(prepared, run_step) if runs_ds_report else nullcontext():
        if plan.precompiles:
            run_step(VerifyOps(prepared))
        if any(action.needs_deepspeed for action in plan.actions):
            prepared = run_step(PrepareJitOps(prepared))
        _run_actions(prepared, plugin.completed(prepared, run_step), run_step)


def _plugin_for(plan: Plan, shell: Shell, run_step: StepRunner) -> PhasePlugin:
    """What --changed, --budget or --record-use adds to the test phases."""
    if plan.options.changed is None and not plan.options.record_use:
        return PhasePlugin()
    # Imported late, so that other runs start sooner.
    from dsci.engine.actions.choosing import plugin_for

    return plugin_for(plan, shell, run_step)


def _run_actions(prepared: Prepared, plugin: PhasePlugin, run_step: StepRunner) -> None:
    measures_coverage = prepared.plan.pytest.measures_coverage
    measured = run_step(StartCoverage(prepared)) if measures_coverage else prepared
    earlier = EarlierPhases()
    for action in plugin.in_order(in_promising_order(prepared.plan)):
        if isinstance(action, Phase):
            earlier = run_step(RunTests(*plugin.attach(measured, action), earlier, plugin), independent=True)
        else:
            run_step(_step_for(prepared, action), independent=True)
    if measures_coverage:
        run_step(ReportCoverage(prepared), independent=True)
    if prepared.plan.pytest.only_lists and len(earlier.empty_phases) == len(prepared.plan.phases):
        prepared.shell.log.findings.causes.append(Cause("No test was collected: the options select none."))


@contextmanager
def _ds_report_in_background(prepared: Prepared, run_step: StepRunner) -> Iterator[None]:
    report = AwaitDsReport(prepared, run_step(StartDsReport(prepared)))
    try:
        yield
    except Failure:
        # ds_report's output may show why the step failed.
        run_step(report, independent=True)
        raise
    run_step(report)


def prepare_virtualenv(plan: Plan, shell: Shell, run_step: StepRunner) -> Prepared:
    """What every job needs: its sources, and a virtualenv with its locked packages."""
    machine = run_step(CheckMachine(plan, shell))
    shell = shell.with_variables(machine.variables)
    sources = run_step(FetchSources(plan, shell))
    shell = shell.with_variables(sources.variables)
    virtualenv = run_step(MakeVirtualenv(plan, shell, sources.trees))
    shell = shell.with_variables(virtualenv.variables)
    return Prepared(plan, shell, machine.hardware, sources.trees, virtualenv)


def install_projects(prepared: Prepared, run_step: StepRunner) -> Prepared:
    """Adds the compilers, DeepSpeed with its precompiled ops, and the companions."""
    prepared = run_step(ProvideToolchain(prepared))
    built = run_step(BuildDeepSpeed(prepared))
    prepared = run_step(InstallDeepSpeed(built.prepared, built.wheel))
    for companion in prepared.plan.companions:
        if companion.install:
            prepared = run_step(InstallCompanion(prepared, companion))
    run_step(CheckPins(prepared))
    return prepared


def _step_for(prepared: Prepared, action: Action) -> Step[None]:
    assert not isinstance(action, Phase)
    match action:
        case RunCommand():
            return RunProgram(prepared, action)
        case BuildSdist():
            return MakeSdist(prepared, action)
        case CheckReleaseTag():
            return VerifyReleaseTag(prepared, action)
        case CheckSignOffs():
            return VerifySignOffs(prepared, action)
