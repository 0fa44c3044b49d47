"""The steps that build DeepSpeed's wheel, with the requested ops, and install it.

setup.py gives a wheel without libraries (python_only_wheel.py) and the commands that build them (recipe.py).
libraries.py runs those commands, and wheel.py joins the two results.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from dsci.engine.core.shell import Command
from dsci.engine.core.step import Description
from dsci.engine.core.variables import build_variables
from dsci.engine.prepare.compiling.costs import shipped_costs
from dsci.engine.prepare.prepared import Prepared, PreparedStep
from dsci.engine.prepare.projects.install import (
    install_requirements,
    install_wheel,
    update_copies,
    wheel_command,
)
from dsci.engine.prepare.projects.libraries import obtain_libraries
from dsci.engine.prepare.projects.python_only_wheel import obtain_python_only_wheel
from dsci.engine.prepare.projects.recipe import setup_command
from dsci.engine.prepare.projects.wheel import write_wheel
from dsci.engine.prepare.sources.suitability import named_ops
from dsci.host.files import digest
from dsci.model.errors import Failure
from dsci.model.job import DEEPSPEED
from dsci.store.reuse import Made, Reusable


@dataclass(frozen=True)
class Wheel:
    path: Path
    # Tells one build from another, apart from the content of its `copies`.
    key: str = ""
    # The members that are plain copies of the tree's files. The installed ones follow each edit.
    copies: Sequence[str] = ()


@dataclass(frozen=True)
class Built:
    # With the wheel's requirements installed.
    prepared: Prepared
    wheel: Wheel


class BuildDeepSpeed(PreparedStep):
    name = "build deepspeed"

    def perform(self) -> Built:
        return self._with_ops() if self.plan.precompiles else self._without_ops()

    def describe(self) -> Description:
        yield from (f"<the BUILD_VAR of {op}>=1" for op in self.plan.options.ops)
        yield self._setup_command()
        yield "That runs setup.py bdist_wheel, unless all that it looked at last time is unchanged."
        yield "Its compile commands run from one pool, through ccache."
        if extras := self.plan.job.build.extras:
            yield f"Installs what the extras {', '.join(extras)} need beyond the lock."

    def dry_result(self) -> Built:
        return Built(self.prepared, Wheel(Path("<that wheel>")))

    def _setup_command(self) -> Command:
        return setup_command(self.plan, DEEPSPEED, build_variables(self.plan, self.prepared.hardware))

    def _with_requirements(self, wheel: Path) -> Prepared:
        return install_requirements(
            self.prepared, DEEPSPEED, wheel, self.plan.job.build.extras, hold_all=True
        )

    def _without_ops(self) -> Built:
        tree = self.prepared.trees[DEEPSPEED]
        made = obtain_python_only_wheel(self.prepared, self._setup_command(), {})
        python_only, inputs = made.value, {"setup.py's result": made.key, "the commit": tree.commit}

        def write(folder: Path) -> str:
            write_wheel(folder / python_only.file_name(tree), python_only.members(tree))
            return python_only.file_name(tree)

        cache = Reusable(self.plan.workspace.wheels(DEEPSPEED) / "plain", str, lambda _: inputs)
        found = cache.find()
        written = found if isinstance(found, Made) else cache.make(write)
        wheel = cache.folder / written.value
        return Built(self._with_requirements(wheel), Wheel(wheel, written.key, python_only.copies))

    def _with_ops(self) -> Built:
        plan, log = self.plan, self.shell.log
        ops = named_ops(plan, self.prepared.trees[DEEPSPEED].root, plan.options.ops)
        costs = {source: cost.seconds for source, cost in shipped_costs(plan.pins).items()}
        # A job with tests shards those instead.
        shard = None if plan.job.all_phases else plan.options.shard
        if shard:
            log.findings.op_split = digest(
                sorted(ops), sorted(plan.architectures(self.prepared.hardware)), costs
            )
        request = {"ops": ops, "shard": shard, "costs": costs}
        made = obtain_python_only_wheel(self.prepared, self._setup_command(), request)
        python_only, recipe, tree = made.value, made.value.recipe, self.prepared.trees[DEEPSPEED]
        if refused := [op for op in recipe.ops if op.refusal]:
            raise Failure(
                f"DeepSpeed cannot build {', '.join(op.name for op in refused)} here.",
                "Provide what its builder asks for, or leave it out with --ops.",
                detail="\n".join(f"{op.name}: {op.refusal}" for op in refused),
            )
        if not recipe.ops:
            raise Failure(
                "setup.py builds no op with these options.", "With --shard, use fewer shards than ops."
            )
        if reason := recipe.unseen_compilation:
            log.note(f"The ops are built afresh in every run: {reason}.")
        prepared = self._with_requirements(Path(recipe.wheel))
        libraries = obtain_libraries(prepared, recipe)
        wheel = log.folder / python_only.file_name(tree)
        write_wheel(wheel, python_only.members(tree), libraries)
        log.findings.wheel = wheel.name
        key = digest(made.key, tree.commit, libraries.record)
        return Built(replace(prepared, ops=tuple(recipe.ops)), Wheel(wheel, key, python_only.copies))


@dataclass(frozen=True)
class InstallDeepSpeed(PreparedStep):
    wheel: Wheel
    name = "install deepspeed"

    def perform(self) -> Prepared:
        prepared = install_wheel(self.prepared, DEEPSPEED, self.wheel.path, self.wheel.key)
        update_copies(self.wheel.copies, prepared.trees[DEEPSPEED].root, prepared.virtualenv.site_packages)
        return prepared

    def describe(self) -> Description:
        yield wheel_command(self.plan, self.wheel.path)

    def dry_result(self) -> Prepared:
        return self.prepared
