"""The steps of a job, in order. A run performs them, and `--dry-run` prints them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial

from dsci.engine.actions import describe, verify
from dsci.engine.actions.testing import phase as test_phase
from dsci.engine.core.plan import Plan
from dsci.engine.core.run import Command, Run
from dsci.engine.prepare import machine
from dsci.engine.prepare.compiling.cache import Compilers
from dsci.engine.prepare.packages import create, pins_check
from dsci.engine.prepare.packages.virtualenv import Environment
from dsci.engine.prepare.projects import companion as companion_build
from dsci.engine.prepare.projects import deepspeed, jit
from dsci.engine.prepare.projects.install import install_wheel, wheel_command
from dsci.engine.prepare.sources import fetch
from dsci.engine.prepare.sources.tree import Tree
from dsci.engine.prepare.toolchain import step as toolchain
from dsci.model.job import DEEPSPEED, Companion, Phase

DETECTED = "<detected>"


@dataclass
class Work:
    """What earlier steps hand to later ones."""

    run: Run
    trees: dict[str, Tree] = field(init=False)
    environment: Environment = field(init=False)
    compilers: Compilers = field(init=False)
    built: deepspeed.Built = field(init=False)
    # The versions of the distributions that were built from source.
    installed: dict[str, str] = field(default_factory=dict)

    def check_machine(self) -> None:
        machine.check_machine(self.run)

    def fetch_sources(self) -> None:
        self.trees = fetch.fetch_sources(self.run)
        test_phase.check_named_tests(self.run.plan)

    def prepare_environment(self) -> None:
        self.environment = create.prepare_environment(self.run, self.trees)

    def prepare_toolchain(self) -> None:
        self.compilers = toolchain.prepare_toolchain(self.environment)

    def build_deepspeed(self) -> None:
        self.built = deepspeed.build_deepspeed(self.environment, self.compilers, self.trees[DEEPSPEED])

    def install_deepspeed(self) -> None:
        self.installed |= install_wheel(self.environment, DEEPSPEED, self.built.wheel, self.built.key)

    def install_companion(self, companion: Companion) -> None:
        tree = self.trees[companion.name]
        self.installed |= companion_build.install_companion(self.environment, self.compilers, companion, tree)

    def check_pins(self) -> None:
        pins_check.check_pins(self.environment, self.installed)

    def verify_ops(self) -> None:
        verify.verify_ops(self.run, self.compilers, self.built.ops)

    def describe_environment(self) -> None:
        describe.describe_environment(self.environment, self.built.key)

    def prepare_jit(self) -> None:
        jit.prepare_jit(self.environment, self.compilers, self.trees[DEEPSPEED])

    def run_phase(self, phase: Phase) -> None:
        test_phase.run_phase(self.environment, phase)


@dataclass(frozen=True)
class Stage:
    name: str
    perform: Callable[[Work], None]
    # Lines of text, and commands.
    preview: Iterable[str | Command]
    # Whether later steps run even if this one fails.
    independent: bool = False


def planned_architectures(plan: Plan) -> str:
    return ";".join(plan.options.architectures or plan.job.build.architectures) or DETECTED


def stages(plan: Plan) -> Iterator[Stage]:
    yield Stage("check machine", Work.check_machine, machine.preview(plan))
    yield Stage("fetch sources", Work.fetch_sources, fetch.preview(plan))
    yield Stage("environment", Work.prepare_environment, create.preview(plan))
    yield Stage("toolchain", Work.prepare_toolchain, toolchain.preview(plan))
    yield Stage("build deepspeed", Work.build_deepspeed, deepspeed.preview(plan, planned_architectures(plan)))
    yield Stage("install deepspeed", Work.install_deepspeed, [wheel_command(plan, "<that wheel>")])
    for companion in plan.companions:
        if companion.install:
            perform = partial(Work.install_companion, companion=companion)
            yield Stage(f"install {companion.name}", perform, companion_build.preview(plan, companion))
    yield Stage("check pins", Work.check_pins, pins_check.preview(plan))
    if plan.options.install_only:
        return
    if plan.precompiles:
        yield Stage("verify ops", Work.verify_ops, verify.preview(plan))
    yield Stage("ds_report", Work.describe_environment, describe.preview(plan))
    if plan.phases:
        yield Stage("jit ops", Work.prepare_jit, jit.preview(plan))
    for phase in plan.phases:
        perform = partial(Work.run_phase, phase=phase)
        yield Stage(f"test {phase.name}", perform, test_phase.preview(plan, phase), independent=True)
