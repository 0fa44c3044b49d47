"""What a job and its options add up to, worked out without changing anything."""

import shlex
import sys
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from dsci.accelerators.table import CPU, AcceleratorKind, accelerator_named
from dsci.engine.core.typed_paths import anchored
from dsci.engine.core.workspace import Workspace
from dsci.host.actions import in_ci, repository_name
from dsci.host.own_paths import OwnPaths
from dsci.model.errors import Failure
from dsci.model.job import DEEPSPEED, Action, Companion, Job, Phase, RunCommand, Stack
from dsci.model.names import parse_architectures
from dsci.model.options import Options, parse_options
from dsci.model.pytest_arguments import PytestArguments
from dsci.model.record import Hardware, Identity
from dsci.model.source import Checkout, GitRef, Release, Source, parse_source
from dsci.project.pins import Pins
from dsci.project.project import Project
from dsci.store.failures import FailedTest, read_failures
from dsci.store.home import Home

OWN_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
# For CUDA code built where there is no GPU to ask.
USUAL_ARCHITECTURE = "8.0"
_A_DAY = 24 * 60 * 60


@dataclass(frozen=True)
class Plan:
    project: Project
    job: Job
    options: Options
    home: Home
    source: Source
    python: str
    # Which of the job's workspaces. Runs at the same time each get their own.
    slot: int = 0
    # Chosen by whoever started this run in a container or on a cluster, and reports on it afterwards.
    run_folder: Path | None = None
    # Keeps apart the workspaces of systems that share one DSCI_HOME.
    workspace_suffix: str = ""
    # Started by `dsci test` or `dsci check`: it says little, and leaves its preloader running.
    is_interactive: bool = False

    @property
    def pins(self) -> Pins:
        return self.project.pins

    @property
    def stack(self) -> Stack:
        return self.job.stack(self.options.stack)

    @property
    def identity(self) -> Identity:
        match self.source:
            case Checkout(path):
                # Runners keep one repository's checkout in different folders.
                source = repository_name() or str(path)
            case GitRef(url, _):
                source = url
            case Release():
                source = "a release"
        unpinned = [name for name, _ in (*self.options.refs, *self.options.versions)]
        if self.options.cpu_torch:
            # Some tests skip by how torch was built.
            unpinned.append("torch+cpu")
        return Identity(
            job=self.job.name,
            stack=self.stack.name,
            rehearsal=self.is_rehearsal,
            ranks=self.options.ranks,
            python=self.python,
            host_torch=self.uses_host_torch,
            unpinned=tuple(sorted(unpinned)),
            source=source,
        )

    @property
    def uses_host_torch(self) -> bool:
        return self.options.host_torch or bool(self.stack.image_torch)

    @property
    def is_partial(self) -> bool:
        """It checks less than the whole job, or under other variables, so it cannot speak for the job."""
        options = self.options
        chosen = options.ops or options.architectures or options.phases or options.pytest_arguments
        return bool(chosen or options.replay or options.failed or options.variables) or options.install_only

    @cached_property
    def pytest(self) -> PytestArguments:
        """The user's arguments for pytest."""
        return PytestArguments.parse(self.options.pytest_arguments)

    @property
    def checks_nothing(self) -> bool:
        return self.options.install_only or self.pytest.only_lists

    @cached_property
    def stored_failures(self) -> list[FailedTest]:
        """The failures of earlier runs, in this run's phases, that are not yet mended."""
        phases = {phase.name for phase in self.phases}
        return [test for test in read_failures(self.home, self.identity) if test.phase in phases]

    def stored_failures_of(self, phase: str) -> list[FailedTest]:
        return [test for test in self.stored_failures if test.phase == phase]

    @property
    def failures_to_repeat(self) -> list[FailedTest]:
        if self.options.failed:
            return [test for test in self.stored_failures if test.is_recent]
        return self.stored_failures if self.pytest.repeats_failures else []

    @property
    def is_narrowed(self) -> bool:
        """The user is after certain tests, and waiting for them."""
        typed = self.pytest
        return typed.chooses_tests or typed.only_lists or typed.repeats_failures or self.options.failed

    @property
    def is_rehearsal(self) -> bool:
        return self.options.accelerator == CPU.name != self.job.needs.accelerator

    @property
    def runs_on(self) -> AcceleratorKind:
        return accelerator_named(self.options.accelerator or self.job.needs.accelerator)

    @property
    def builds_for(self) -> AcceleratorKind:
        return accelerator_named(self.job.build.target or self.runs_on.name)

    @property
    def test_timeout(self) -> float:
        return self.options.test_timeout or (_A_DAY if self.pytest.debugs else self.job.test_timeout)

    @property
    def preloads(self) -> bool:
        return self.options.preload and self.runs_on.allows_preloading

    @property
    def own_paths(self) -> OwnPaths | None:
        """None if nobody is there to open a path, or if there is no checkout in which to."""
        if in_ci() or not isinstance(self.source, Checkout):
            return None
        folders = [phase.folder for phase in self.phases if phase.project == DEEPSPEED]
        copy = self.workspace.tree(DEEPSPEED)
        return OwnPaths(str(copy), str(self.source.path), str(self.project.typed_in.resolve()), folders)

    @property
    def accepts_flaky(self) -> bool:
        return self.options.accept_flaky or self.job.accept_flaky

    @property
    def precompiles(self) -> bool:
        """DeepSpeed's wheel gets compiled ops. Otherwise tests compile them on demand, as JIT ops."""
        return self.job.build.all_ops or bool(self.options.ops)

    @property
    def jit_ops(self) -> tuple[str, ...]:
        return self.job.build.jit_ops if self.options.jit_ops is None else self.options.jit_ops

    @property
    def has_libaio(self) -> bool:
        """Naming async_io, in any of its spellings, brings libaio to a job that has none."""
        named = " ".join((*self.options.ops, *self.jit_ops)).lower()
        return self.job.build.libaio or "aio" in named or "async" in named

    @property
    def builds_native_companion(self) -> bool:
        return any(companion.native for companion in self.companions)

    @property
    def needs_cuda_toolkit(self) -> bool:
        return self.builds_for.needs_cuda_toolkit or self.builds_native_companion

    @property
    def actions(self) -> tuple[Action, ...]:
        chosen = self.options.phases
        return tuple(action for action in self.job.all_actions if not chosen or action.name in chosen)

    @property
    def phases(self) -> tuple[Phase, ...]:
        return tuple(action for action in self.actions if isinstance(action, Phase))

    @property
    def installs_deepspeed(self) -> bool:
        return self.precompiles or not self.actions or any(action.needs_deepspeed for action in self.actions)

    @cached_property
    def companions(self) -> tuple[Companion, ...]:
        """The companions that come from git. One that is only there to be tested goes with its phase."""
        left_out = {item.project for item in self.job.all_actions} - {item.project for item in self.actions}
        return tuple(
            companion
            for companion in self.job.companions
            if companion.name not in left_out and self.companion_remote(companion).ref
        )

    @property
    def workspace(self) -> Workspace:
        parts = [self.job.name, self.stack.name, f"py{self.python}"]
        if self.uses_host_torch:
            parts.append("host")
        if self.options.cpu_torch:
            parts.append("cpu")
        if self.options.versions:
            # A trial of other versions leaves the pinned virtualenv as it is.
            parts.append("with")
        if not self.installs_deepspeed:
            # An earlier run's DeepSpeed must not answer for this source.
            parts.append("bare")
        if self.workspace_suffix:
            parts.append(self.workspace_suffix)
        return Workspace(self.home.workspaces / "-".join([*parts, str(self.slot)]))

    def forks(self, phase: Phase) -> bool:
        return phase.forked and not (self.pytest.needs_one_process or self.pytest.switches_off("forked"))

    def companion_pin(self, companion: Companion) -> str:
        commits = self.pins.repository(companion.name).commits
        return commits.get(self.stack.pins) or commits.get(self.stack.name, "")

    def companion_remote(self, companion: Companion) -> GitRef:
        ref = dict(self.options.refs).get(companion.name) or self.companion_pin(companion)
        return GitRef(self.pins.repository(companion.name).url, ref)

    def device_count(self, hardware: Hardware) -> int:
        return len(self.runs_on.devices(hardware))

    def architectures(self, hardware: Hardware) -> tuple[str, ...]:
        present = tuple(sorted({gpu.capability for gpu in hardware.gpus}))
        return self.options.architectures or self.listed_architectures or present or (USUAL_ARCHITECTURE,)

    @property
    def listed_architectures(self) -> tuple[str, ...]:
        """The job's own, which its file may spell in any way that `--arch` takes."""
        listed = self.job.build.architectures
        return parse_architectures(",".join(listed)) if listed else ()


def workers_for(plan: Plan, phase: Phase, devices: int, cores: int) -> int:
    """The workflow's xdist workers, scaled down to this machine's share of the runner's devices."""
    if not phase.workers or plan.pytest.needs_one_process or plan.pytest.switches_off("xdist"):
        return 0
    if plan.builds_for is CPU:
        return min(phase.workers, cores)
    needed = plan.job.needs.devices
    return max(1, phase.workers * min(devices, needed) // needed)


def make_plan(job: Job, options: Options, typed_in: Path, project: Project | None = None) -> Plan:
    """With `--failed`, the plan also has the options under which the tests failed."""
    project = project or Project.find(typed_in)
    plan = _plan_with(job, options, typed_in, project)
    if not options.failed:
        return plan
    if not plan.failures_to_repeat:
        older = "`-- --lf` runs the tests that failed before that." if plan.stored_failures else ""
        raise Failure(
            f"No test failed in the last run of {job.name} on this source"
            f"{', in these phases' if options.phases else ''}.",
            older or "Leave out --failed.",
        )
    return _plan_with(job, _as_when_it_failed(plan.failures_to_repeat[-1], job, options), typed_in, project)


def _as_when_it_failed(test: FailedTest, job: Job, typed: Options) -> Options:
    """The options with which the test failed, and after them the typed ones, which therefore win."""
    seed = [] if test.seed is None else [f"--seed={test.seed}"]
    now = PytestArguments.parse(typed.pytest_arguments).arguments
    then = PytestArguments.parse(test.conditions.pytest_arguments).arguments
    for_pytest = PytestArguments((*(item for item in then if item not in now), *now)).words
    try:
        return parse_options(job, [*seed, *test.conditions.options, *typed.arguments(), "--", *for_pytest])
    except Failure as refusal:
        raise Failure(
            f"--failed repeats {shlex.join(test.conditions.words)}. {refusal.cause.message}",
            "`-- --lf` runs the failed tests with only the options that you give.",
        ) from refusal


def _plan_with(job: Job, options: Options, typed_in: Path, project: Project) -> Plan:
    if options.accelerator == CPU.name:
        job = job.rehearsed(options.stack)
    moved = dict(options.versions)
    if (
        CPU.name in (options.accelerator, job.needs.accelerator)
        and ("torch" in moved or options.cpu_torch)
        and "triton" not in moved
    ):
        # As in torch's own CPU builds. The triton of torch 2.7 asks for a GPU when DeepSpeed is imported.
        job = replace(job, build=replace(job.build, without=(*job.build.without, "triton")))
    stack = job.stack(options.stack)
    options = replace(options, ranks=options.ranks or job.ranks)
    if options.wheelhouse:
        options = replace(options, wheelhouse=typed_in / options.wheelhouse)
    if options.replay:
        options = replace(options, replay=typed_in / options.replay)
    if options.source:
        source = parse_source(options.source, typed_in)
    elif project.checkout:
        source = Checkout(project.checkout.resolve())
    elif any(item.project == DEEPSPEED and isinstance(item, Phase | RunCommand) for item in job.all_actions):
        # An sdist has neither the tests nor the settings of tools.
        source = GitRef(project.pins.repository(DEEPSPEED).url, f"v{stack.deepspeed}")
    else:
        source = Release(stack.deepspeed)
    checkout = source.path if isinstance(source, Checkout) else None
    phases = [phase for phase in job.all_phases if not options.phases or phase.name in options.phases]
    options = replace(
        options, pytest_arguments=anchored(options.pytest_arguments, phases, checkout, typed_in)
    )
    return Plan(project, job, options, Home.locate(), source, _python(stack, options))


def _python(stack: Stack, options: Options) -> str:
    if options.host_torch and options.python not in ("", OWN_PYTHON):
        raise Failure(f"--torch host means this Python, {OWN_PYTHON}, not {options.python}.")
    if options.python and options.python not in stack.pythons:
        raise Failure(
            f"The stack {stack.name} has no pins for Python {options.python}.",
            f"It has them for {', '.join(stack.pythons)}.",
        )
    suits = options.host_torch or OWN_PYTHON in stack.pythons
    return options.python or (OWN_PYTHON if suits else stack.pythons[-1])
