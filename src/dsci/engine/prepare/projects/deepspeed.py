"""The step that builds DeepSpeed's wheel, with the requested ops."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from dsci.engine.core.payload import payload_command
from dsci.engine.core.plan import Plan
from dsci.engine.core.run import Command
from dsci.engine.core.variables import architectures, build_variables
from dsci.engine.prepare.compiling.cache import Compilers
from dsci.engine.prepare.compiling.costs import shipped_costs
from dsci.engine.prepare.packages.virtualenv import Environment
from dsci.engine.prepare.projects.install import install_requirements
from dsci.engine.prepare.projects.recipe import RequestedOp, build_wheel, configure
from dsci.engine.prepare.sources.suitability import named_ops
from dsci.engine.prepare.sources.tree import Tree
from dsci.host.files import digest, remove
from dsci.model.errors import Failure
from dsci.model.job import DEEPSPEED
from dsci.store.entries import ensure_entry


@dataclass(frozen=True)
class Built:
    wheel: Path
    # Empty when there are ops: only ccache knows all that those depend on.
    key: str
    ops: list[RequestedOp]


def preview(plan: Plan, architecture_list: str) -> Iterator[str | Command]:
    yield from (f"{name}={value}" for name, value in build_variables(plan, architecture_list).items())
    yield from (f"<the BUILD_VAR of {op}>=1" for op in plan.options.ops)
    yield payload_command(plan, "setup")
    yield "That runs setup.py bdist_wheel. Its compile commands run from one pool, through ccache."
    if plan.job.build.extras:
        yield f"Installs what the extras {', '.join(plan.job.build.extras)} need beyond the lock."


def build_deepspeed(environment: Environment, compilers: Compilers, tree: Tree) -> Built:
    run = environment.run
    plan = run.plan
    targets = architectures(plan, run.record.hardware)
    variables = build_variables(plan, ";".join(targets))
    extras = plan.job.build.extras
    if not plan.precompiles:
        key = digest(tree.digest(), tree.commit, environment.key, plan.accelerator, run.record.hardware.gpus)
        wheel = _wheel_without_ops(environment, compilers, key, variables)
        install_requirements(environment, DEEPSPEED, wheel, extras, hold_all=True)
        return Built(wheel, key, [])

    ops = named_ops(plan, tree.root, plan.options.ops)
    request = {
        "ops": ops,
        # A job with tests shards those instead.
        "shard": None if plan.job.phases else plan.options.shard,
        "costs": {source: cost.seconds for source, cost in shipped_costs().items()},
    }
    if request["shard"]:
        run.record.op_split = digest(sorted(ops), sorted(targets), request["costs"])
    recipe = configure(run, DEEPSPEED, request, variables)
    if refused := [op for op in recipe.ops if op.refusal]:
        raise Failure(
            f"DeepSpeed cannot build {', '.join(op.name for op in refused)} here.",
            "Provide what its builder asks for, or leave it out with --ops.",
            detail="\n".join(f"{op.name}: {op.refusal}" for op in refused),
        )
    if not recipe.ops:
        raise Failure("setup.py builds no op with these options.", "With --shard, use fewer shards than ops.")
    install_requirements(environment, DEEPSPEED, Path(recipe.skeleton), extras, hold_all=True)
    wheel = build_wheel(run, compilers, DEEPSPEED, recipe, run.folder)
    run.record.wheel = wheel.name
    return Built(wheel, "", recipe.ops)


def _wheel_without_ops(
    environment: Environment, compilers: Compilers, key: str, variables: dict[str, str]
) -> Path:
    run = environment.run

    def build(folder: Path) -> None:
        build_wheel(run, compilers, DEEPSPEED, configure(run, DEEPSPEED, {}, variables), folder)

    entry = run.plan.workspace.wheels(DEEPSPEED) / key
    if not entry.exists():
        remove(entry.parent)
    if ensure_entry(entry, build):
        run.say("The source is unchanged, so its wheel is too.")
    return next(entry.glob("*.whl"))
