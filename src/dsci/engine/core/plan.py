"""What a job and its options add up to, worked out without changing anything."""

import sys
from dataclasses import dataclass, replace
from pathlib import Path

from dsci.engine.core.workspace import Workspace
from dsci.model.errors import Failure
from dsci.model.job import DEEPSPEED, Accelerator, Companion, Job, Phase, Stack
from dsci.model.options import Options
from dsci.model.source import Checkout, GitRef, Release, Source, parse_source
from dsci.project.checkout import enclosing_checkout
from dsci.project.pins import repositories
from dsci.store.home import Home

OWN_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"


@dataclass(frozen=True)
class Plan:
    job: Job
    options: Options
    home: Home
    source: Source
    python: str
    # Which of the job's workspaces. Runs at the same time each get their own.
    slot: int = 0

    @property
    def stack(self) -> Stack:
        return self.job.stack(self.options.stack)

    @property
    def uses_host_torch(self) -> bool:
        return self.options.host_torch or bool(self.stack.image_torch)

    @property
    def is_rehearsal(self) -> bool:
        return self.options.accelerator == "cpu" and self.job.needs.accelerator != "cpu"

    @property
    def is_partial(self) -> bool:
        options = self.options
        chosen = options.ops or options.architectures or options.phases or options.pytest_arguments
        return bool(chosen or options.replay) or options.install_only

    @property
    def test_timeout(self) -> float:
        return self.options.test_timeout or self.job.test_timeout

    @property
    def accepts_flaky(self) -> bool:
        return self.options.accept_flaky or self.job.accept_flaky

    @property
    def has_libaio(self) -> bool:
        named = " ".join((*self.options.ops, *self.jit_ops)).lower()
        return self.job.build.libaio or "aio" in named or "async" in named

    @property
    def accelerator(self) -> Accelerator:
        """What DeepSpeed is built for."""
        return self.job.build.target or ("cpu" if self.is_rehearsal else self.job.needs.accelerator)

    @property
    def precompiles(self) -> bool:
        return self.job.build.all_ops or bool(self.options.ops)

    @property
    def jit_ops(self) -> tuple[str, ...]:
        return self.job.build.jit_ops if self.options.jit_ops is None else self.options.jit_ops

    @property
    def builds_native_companion(self) -> bool:
        return any(companion.native for companion in self.companions)

    @property
    def needs_cuda_toolkit(self) -> bool:
        return self.accelerator == "cuda" or self.builds_native_companion

    @property
    def phases(self) -> tuple[Phase, ...]:
        chosen = self.options.phases
        return tuple(phase for phase in self.job.phases if not chosen or phase.name in chosen)

    @property
    def companions(self) -> tuple[Companion, ...]:
        """Those that come from git in this run. One that is only there to be tested goes with its phase."""
        left_out = {phase.project for phase in self.job.phases} - {phase.project for phase in self.phases}
        return tuple(
            companion
            for companion in self.job.companions
            if companion.name not in left_out and self.companion_ref(companion)
        )

    @property
    def workspace(self) -> Workspace:
        torch = "-host" if self.uses_host_torch else ""
        name = f"{self.job.name}-{self.stack.name}-py{self.python}{torch}-{self.slot}"
        return Workspace(self.home.workspaces / name)

    def companion_pin(self, companion: Companion) -> str:
        commits = repositories()[companion.name].commits
        return commits.get(self.stack.pins) or commits.get(self.stack.name, "")

    def companion_ref(self, companion: Companion) -> str:
        return dict(self.options.refs).get(companion.name) or self.companion_pin(companion)


def make_plan(job: Job, options: Options, typed_in: Path) -> Plan:
    stack = job.stack(options.stack)
    if options.wheelhouse:
        options = replace(options, wheelhouse=typed_in / options.wheelhouse)
    if options.replay:
        options = replace(options, replay=typed_in / options.replay)
    if options.source:
        source = parse_source(options.source, typed_in)
    elif checkout := enclosing_checkout(typed_in):
        source = Checkout(checkout.resolve())
    elif any(phase.project == DEEPSPEED for phase in job.phases):
        source = GitRef(repositories()[DEEPSPEED].url, f"v{stack.deepspeed}")
    else:
        source = Release(stack.deepspeed)
    return Plan(job, options, Home.locate(), source, _python(stack, options))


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
