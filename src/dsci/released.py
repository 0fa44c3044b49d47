"""Keeps the imports of earlier releases working, for modules and functions that have moved since.

Nothing in the package uses these names.
"""

import importlib
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any


def _into(old: str, new: str, modules: str) -> dict[str, list[str]]:
    return {f"dsci.{old}.{name}": [f"dsci.{new}.{name}"] for name in modules.split()}


# Each old module, with the modules that now hold its names.
MOVED = {
    **_into("host", "store", "home entries runs mirror"),
    "dsci.host.checkout": ["dsci.model.source"],
    **_into("host", "maintenance", "prune"),
    **_into("engine", "engine.core", "plan workspace"),
    **_into("engine.build", "engine.prepare.compiling", "cache diagnostics pool shadows unit"),
    **_into("engine.build", "engine.prepare.projects", "jit_locks"),
    **_into("github", "host", "git"),
    "dsci.github.api": ["dsci.host.github_api"],
    "dsci.engine.build": [],
    "dsci.engine.testing": [],
    "dsci.engine.testing.targets": ["dsci.engine.prepare.sources.targets"],
    "dsci.engine.testing.command": ["dsci.engine.core.plan"],
    "dsci.host.environment": ["dsci.host.variables", "dsci.host.package_settings"],
    "dsci.host.pins": ["dsci.project.pins", "dsci.project.requirement_files"],
    "dsci.host.hardware": ["dsci.host.facts", "dsci.accelerators.probes", "dsci.accelerators.machine"],
}


def _git(folder: Path) -> Any:
    return importlib.import_module("dsci.host.git").Git(folder)


# The functions of dsci.github.git that are now methods of Git.
_GIT_FUNCTIONS: dict[str, object] = {
    "git_bytes": lambda folder, *arguments, given=b"": _git(folder).output(*arguments, given=given),
    "ask_git": lambda folder, *arguments: _git(folder).text(*arguments),
    "commit_of": lambda folder, ref: _git(folder).commit_of(ref),
    "default_base": lambda folder, option="--base": _git(folder).base_branch(
        f"Name the base with {option} REF."
    ),
    "merge_base": lambda folder, base, head="HEAD": _git(folder).merge_base(base, head),
    "changed_files": lambda folder, base, head="HEAD": _git(folder).changed_files(base, head),
    "has_uncommitted_changes": lambda folder: _git(folder).has_uncommitted_changes(),
}


def _pins() -> Any:
    return importlib.import_module("dsci.project.project").Project.find(Path.cwd()).pins


# The functions of dsci.host.pins that are now methods of a project's pins.
_PIN_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "repositories": lambda: _pins().repositories,
    "release_hashes": lambda: _pins().release_hashes,
    "stack_input": lambda stack: _pins().stack_input(stack),
    "stack_lock": lambda stack: _pins().stack_lock(stack),
    "toolchain_lock": lambda name: _pins().toolchain_lock(name),
    "toolchain_packages": lambda name: _pins().toolchain_packages(name),
}


class _OldNames:
    """An import finder and loader. Their base classes would slow the start of every compiler wrapper."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=not MOVED[name]) if name in MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        for new in map(importlib.import_module, MOVED[module.__name__]):
            vars(module).update(
                {name: value for name, value in vars(new).items() if not name.startswith("_")}
            )
        if module.__name__ == "dsci.host.pins":
            vars(module).update(_PIN_FUNCTIONS)
        if module.__name__ == "dsci.github.git":
            vars(module).update(_GIT_FUNCTIONS)
        if module.__name__ == "dsci.github.api":
            vars(module)["Repository"] = module.GitHubRepository
        if module.__name__ == "dsci.host.environment":
            vars(module)["clean_environment"] = module.clean_variables
        if module.__name__ == "dsci.engine.testing.targets":
            vars(module).update(Selection=module.Targets, select=module.find_targets)


def install() -> None:
    sys.meta_path.append(_OldNames())
