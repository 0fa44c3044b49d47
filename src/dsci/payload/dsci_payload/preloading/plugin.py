"""The pytest plugin of a preloaded phase. It has workers and ranks forked too, and watches for any doubt.

On a doubt it ends pytest before the first test, and deepspeed-ci starts it again.
"""

from __future__ import annotations

import json
import os
import re
import shlex
import sys
from pathlib import Path
from typing import Any, NoReturn

import pytest

from dsci_payload.patches import patch
from dsci_payload.preloading import loaded
from dsci_payload.preloading.loaded import Loaded
from dsci_payload.preloading.watcher import PACKAGE, AroundThePackage
from dsci_payload.testing.events import write_event

_FOR_RANKS = r"(import sys; )?from multiprocessing\.(forkserver|spawn) import"


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: Any) -> None:
    if loaded.current:
        request = json.loads(Path(early_config.known_args_namespace.dsci_request).read_bytes())
        early_config.pluginmanager.register(_Preloaded(loaded.current, request, early_config))


class _Preloaded:
    def __init__(self, imports: Loaded, request: dict[str, Any], config: Any) -> None:
        self._imports, self._events, self._stand_in = imports, request["events"], request["stand_in"]
        filters = [*config.getini("filterwarnings"), *(config.known_args_namespace.pythonwarnings or ())]
        if any(text.strip().startswith("e") for text in filters):
            self._doubt("warnings are errors, and the imports may warn")
        # As they were when the import of DeepSpeed began.
        self._variables: dict[str, str] = {}
        self._finder = AroundThePackage(self._check_surroundings, self._check_imports)
        sys.meta_path.insert(0, self._finder)
        if PACKAGE in sys.modules:
            self._doubt("a pytest plugin imports DeepSpeed")

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_setupnodes(self, config: Any, specs: list[Any]) -> None:
        # Forks agree on the order of a set of parameters. Cold workers do only if pytest-randomly sorts it.
        for spec in specs if config.getoption("randomly_reorganize", False) else ():
            if spec.popen and not spec.python:
                spec.python = shlex.join(self._stand_in)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        if items and not self._variables:
            self._doubt("these tests' files do not import DeepSpeed")
        self._check_names()

    def _check_surroundings(self) -> None:
        self._variables = dict(os.environ)
        if difference := self._imports.difference_in(os.environ):
            self._doubt(f"{difference} before DeepSpeed is imported")
        self._check_names()

    def _check_names(self) -> None:
        for folder in self._imports.in_the_project(sys.path):
            for name in self._imports.top_level_names.intersection(_modules_in(folder)):
                self._doubt(f"a module of the project is named {name}, as a package is")

    def _check_imports(self, acts: list[str]) -> None:
        sys.meta_path.remove(self._finder)
        if difference := self._imports.recipe.difference_from(acts, self._variables):
            self._doubt(difference, "outdated")
        self._fork_ranks()

    def _fork_ranks(self) -> None:
        def spawn(program: Any, words: list[Any], descriptors: Any) -> Any:
            is_for_ranks = any(re.match(_FOR_RANKS, os.fsdecode(word)) for word in words)
            if is_for_ranks and os.fsdecode(program) == sys.executable:
                words = [*self._stand_in, *words[1:]]
            return stock(program, words, descriptors)

        stock = patch("multiprocessing.util:spawnv_passfds", spawn)

    def _doubt(self, reason: str, event: str = "doubt") -> NoReturn:
        write_event(self._events, event, message=reason)
        os._exit(os.EX_TEMPFAIL)


def _modules_in(folder: str) -> list[str]:
    names = os.listdir(folder) if os.path.isdir(folder) else []
    packages = [name for name in names if os.path.isfile(f"{folder}/{name}/__init__.py")]
    return [*packages, *(name[:-3] for name in names if name.endswith(".py"))]
