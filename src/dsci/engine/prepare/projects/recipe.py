"""A wheel from a project's own setup.py, with its compiling and linking done by the pool."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from dsci.engine.core.payload import ask_payload
from dsci.engine.core.run import Run
from dsci.engine.prepare.compiling.cache import Compilers
from dsci.engine.prepare.compiling.compile import compile_units, run_tasks
from dsci.engine.prepare.compiling.diagnostics import ErrorFinder
from dsci.engine.prepare.compiling.pool import Task
from dsci.engine.prepare.compiling.unit import Unit, parse_unit
from dsci.engine.prepare.projects.wheel import add_libraries
from dsci.host.files import empty_folder
from dsci.model.errors import Failure


@dataclass(frozen=True)
class Extension:
    module: str
    # Its path in the wheel.
    library: str
    compiles: list[list[str]]
    link: list[str]


@dataclass(frozen=True)
class RequestedOp:
    name: str
    module: str
    # After its builder's own filter. Empty for an op with no CUDA source.
    architectures: list[str]
    dropped: list[str]
    # Why setup.py left it out, if it did.
    refusal: str


@dataclass(frozen=True)
class Recipe:
    """What setup.py would have run."""

    skeleton: str
    extensions: list[Extension]
    ops: list[RequestedOp] = field(default_factory=list)


def configure(run: Run, project: str, request: Mapping[str, object], variables: Mapping[str, str]) -> Recipe:
    """Run setup.py. It makes a wheel with everything but the libraries."""
    workspace = run.plan.workspace
    folder = empty_folder(workspace.temporary / project)
    run.say(f"Running the setup.py of {project}.")
    return ask_payload(
        run,
        f"The setup.py of {project}",
        "setup",
        {**request, "folder": folder},
        Recipe,
        cwd=workspace.tree(project),
        variables=variables,
        # setuptools prints hundreds of lines of advice.
        live=False,
    )


def build_wheel(run: Run, compilers: Compilers, project: str, recipe: Recipe, folder: Path) -> Path:
    tree = run.plan.workspace.tree(project)
    units = {
        _unit(compilers, command, tree): extension.module.rpartition(".")[2]
        for extension in recipe.extensions
        for command in extension.compiles
    }
    compile_units(run, compilers, units)
    run_tasks([Task(partial(_link, run, extension, tree)) for extension in recipe.extensions])
    libraries = {item.library: tree / item.link[item.link.index("-o") + 1] for item in recipe.extensions}
    wheel = folder / Path(recipe.skeleton).name
    add_libraries(Path(recipe.skeleton), libraries, wheel)
    return wheel


def _unit(compilers: Compilers, command: list[str], tree: Path) -> Unit:
    cuda = Path(command[0]).name == "nvcc"
    unit = parse_unit(command[1:], cuda, tree, compilers.home, compilers.debug_info)
    if unit is None:
        raise Failure("setup.py runs a compiler in a way that is not understood.", detail=" ".join(command))
    return unit


def _link(run: Run, extension: Extension, tree: Path, _threads: int, stop: threading.Event) -> None:
    finished = run.attempt(extension.link, cwd=tree, variables={"LC_ALL": "C"}, live=False, stop=stop)
    if not finished.ok and not stop.is_set():
        raise ErrorFinder().failure(f"Linking {extension.module}", finished.outcome, finished.lines)
