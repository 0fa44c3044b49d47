"""Installing a wheel that was built here, and what it requires."""

from collections.abc import Sequence
from pathlib import Path

from packaging.utils import canonicalize_name

from dsci.engine.core.plan import Plan
from dsci.engine.core.run import Command
from dsci.engine.prepare.packages.satisfy import satisfy
from dsci.engine.prepare.packages.uv import uv
from dsci.engine.prepare.packages.virtualenv import Environment
from dsci.engine.prepare.projects.wheel import read_metadata, unpack_generated


def wheel_command(plan: Plan, wheel: Path | str) -> Command:
    # --no-cache: every build would otherwise stay in uv's cache.
    options = ("--no-deps", "--no-index", "--no-cache", "--reinstall", "--link-mode=copy")
    return uv("pip", "install", "--python", plan.workspace.python, *options, wheel)


def install_requirements(
    environment: Environment, project: str, wheel: Path, extras: Sequence[str], *, hold_all: bool
) -> None:
    metadata = read_metadata(wheel)
    for extra in extras:
        if canonicalize_name(extra) not in metadata.extras:
            environment.run.note(f"{project} {metadata.version} has no extra {extra!r}; going on without it.")
    wanted = [item for item in metadata.requirements if environment.inventory.applies(item, extras)]
    satisfy(environment, wanted, project, hold_all=hold_all)


def install_wheel(environment: Environment, project: str, wheel: Path, key: str) -> dict[str, str]:
    """Install it unless the build with this key is installed. Gives its distribution's name and version."""
    run = environment.run
    if not key or environment.state.builds.get(project) != key:
        with environment.changing():
            run.execute(f"Installing {project}", wheel_command(run.plan, wheel))
            environment.state.builds[project] = key
    if any(phase.project == project for phase in run.plan.phases):
        unpack_generated(wheel, run.plan.workspace.tree(project))
    metadata = read_metadata(wheel)
    run.record.revisions[project].version = metadata.version
    return {metadata.name: metadata.version}
