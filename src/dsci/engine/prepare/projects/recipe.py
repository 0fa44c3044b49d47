"""A wheel from a project's own setup.py, with its compiling and linking done by the pool."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from dsci.engine.core.payload import ask_payload, payload_command
from dsci.engine.core.plan import Plan
from dsci.engine.core.shell import Command, Shell
from dsci.engine.prepare.compiling.cache import Compilers
from dsci.engine.prepare.compiling.compile import compile_units, run_tasks
from dsci.engine.prepare.compiling.diagnostics import ErrorFinder
from dsci.engine.prepare.compiling.pool import Task
from dsci.engine.prepare.compiling.unit import Unit, parse_unit
from dsci.engine.prepare.prepared import Prepared, RequestedOp
from dsci.engine.prepare.projects.wheel import pack_libraries, read_members, write_wheel
from dsci.host.files import empty_folder
from dsci.model.errors import Failure


@dataclass(frozen=True)
class Extension:
    module: str
    # Its path in the wheel.
    library: str
    compiles: list[list[str]]
    link: list[str]

    @property
    def is_compiled_unseen(self) -> bool:
        """Whether it links code for which there is no compile command, and so no list of sources."""
        compiled = {word for command in self.compiles for word in command}
        return not compiled or any(word.endswith((".o", ".a")) for word in set(self.link) - compiled)


@dataclass(frozen=True)
class SetupInputs:
    """What setup.py looked at, and the project's files that it wrote."""

    variables: list[str]
    written: list[str]
    read_to_decide: list[str]
    read_to_package: list[str]


@dataclass(frozen=True)
class Recipe:
    """What setup.py would have run."""

    # It has everything but the libraries.
    wheel: str
    extensions: list[Extension]
    inputs: SetupInputs
    ops: list[RequestedOp] = field(default_factory=list)

    @property
    def unseen_compilation(self) -> str:
        """Why an edit of a source could go unnoticed. Empty if none could."""
        modules = [extension.module for extension in self.extensions if extension.is_compiled_unseen]
        return f"{', '.join(modules)} links code that has no compile command" if modules else ""


def setup_command(plan: Plan, project: str, variables: Mapping[str, str]) -> Command:
    return payload_command(plan, "building.setup", plan.workspace.tree(project), variables)


def run_setup_py(prepared: Prepared, project: str, command: Command, request: Mapping[str, object]) -> Recipe:
    """It makes a wheel without the libraries, and only notes the commands that would build those."""
    request = {**request, "folder": empty_folder(prepared.plan.workspace.temporary / project)}
    prepared.shell.log.say(f"Running the setup.py of {project}.")
    # Not live: setuptools prints hundreds of lines of advice.
    return ask_payload(prepared.shell, f"The setup.py of {project}", command, request, Recipe, live=False)


def build_wheel(prepared: Prepared, project: str, recipe: Recipe, folder: Path) -> Path:
    libraries = pack_libraries(build_libraries(prepared, project, recipe), prepared.plan.workspace.temporary)
    wheel = folder / Path(recipe.wheel).name
    write_wheel(wheel, read_members(Path(recipe.wheel)), libraries)
    return wheel


def units_of(prepared: Prepared, project: str, recipe: Recipe) -> dict[Unit, str]:
    """Each compilation, with the name of its extension."""
    return {
        _unit(prepared.compilers, command, prepared.trees[project].root): extension.module.rpartition(".")[2]
        for extension in recipe.extensions
        for command in extension.compiles
    }


def build_libraries(prepared: Prepared, project: str, recipe: Recipe) -> dict[str, Path]:
    """Gives each library's file, by its path in the wheel."""
    shell, tree = prepared.shell, prepared.trees[project].root
    compile_units(prepared.plan, shell, prepared.compilers, units_of(prepared, project, recipe))
    run_tasks([Task(partial(_link, shell, extension, tree)) for extension in recipe.extensions])
    return {item.library: tree / item.link[item.link.index("-o") + 1] for item in recipe.extensions}


def _unit(compilers: Compilers, command: list[str], tree: Path) -> Unit:
    cuda = Path(command[0]).name == "nvcc"
    unit = parse_unit(command[1:], cuda, tree, compilers.home, compilers.debug_info)
    if unit is None:
        raise Failure("setup.py runs a compiler in a way that is not understood.", detail=" ".join(command))
    return unit


def _link(shell: Shell, extension: Extension, tree: Path, _threads: int, stop: threading.Event) -> None:
    finished = shell.attempt(Command(extension.link, tree, {"LC_ALL": "C"}), live=False, stop=stop)
    if not finished.ok and not stop.is_set():
        raise ErrorFinder().failure(f"Linking {extension.module}", finished.outcome, finished.lines)
