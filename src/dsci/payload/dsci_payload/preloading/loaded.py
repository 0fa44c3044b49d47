"""The preloader's imports, and the conditions under which they equal those of a cold start."""

from __future__ import annotations

import importlib
import os
import sys
import warnings
from contextlib import suppress
from typing import Any, Mapping

from dsci_payload.patches import patch
from dsci_payload.preloading.conditions import (
    READ_BY_NO_IMPORT,
    Conditions,
    conditions_now,
    first_changed,
    stamp,
    stamps_of_modules,
)
from dsci_payload.preloading.messages import MOST_DESCRIPTORS
from dsci_payload.preloading.recipe import Recipe
from dsci_payload.preloading.watcher import PACKAGE
from dsci_payload.testing.for_ranks import cuda_has_started, prepared_for_jit_ops

_SERVER = os.path.join(os.path.dirname(__file__), "server.py")

# In the preloader and its forks.
current: Loaded | None = None


class CannotShare(Exception):
    """The step with this index did what no fork may inherit."""


class Loaded:
    def __init__(self, recipe: Recipe, settings: dict[str, Any], limits: str) -> None:
        """Does the imports."""
        self.recipe, self._settings, self._limits = recipe, settings, limits
        self._given, self._search_path = dict(os.environ), list(sys.path)
        # The variables that the packages have set, and those that the project had set for them.
        self.set_by_packages: dict[str, str] = {}
        self._set_by_project = {(step[0], step[1]) for step in recipe.steps if step[1:]}
        self._import_all()
        self.top_level_names = {name.partition(".")[0] for name in sys.modules}
        self._stamps = stamps_of_modules(sys.modules)
        self._stamps.update({file: stamp(file) for file in (settings["recipe"], _SERVER)})

    def objection(self, request: dict[str, Any]) -> str:
        """Why a fork could not stand for this command. Empty if it can."""
        if max(request["descriptors"], default=0) >= MOST_DESCRIPTORS:
            return "the command has too many open files"
        if request["limits"] != self._limits:
            return "the command has other limits, processors or groups"
        if difference := self.difference_in(request["variables"]):
            return difference
        # pytest's workers and ranks come moments after pytest itself.
        return "" if request["group"] else self._change_on_disk()

    def difference_in(self, variables: Mapping[str, str]) -> str:
        for name in sorted({*variables, *self._given}):
            value = variables.get(name)
            usual = self._given.get(name), self.set_by_packages.get(name, self._given.get(name))
            if not (
                value in usual or (name, value) in self._set_by_project or READ_BY_NO_IMPORT.fullmatch(name)
            ):
                return f"the variable {name} has changed"
        return ""

    def in_the_project(self, search_path: list[str]) -> list[str]:
        """The folders in which the preloader's imports did not look, and a cold start's would."""
        return [
            folder
            for folder in search_path
            if f"{os.path.abspath(folder)}/".startswith(self._settings["tree"])
        ]

    def _change_on_disk(self) -> str:
        then = Conditions(*self.recipe.conditions)
        now = conditions_now(self._settings["conftests"], self._search_path)
        if now.conftests != then.conftests:
            return "conftest.py has changed"
        if now.packages != then.packages:
            return "the installed packages have changed"
        changed = first_changed(self._stamps)
        if changed == self._settings["recipe"]:
            return "DeepSpeed's imports have changed"
        return changed and f"{changed} has changed"

    def _import_all(self) -> None:
        # pytest, too, drops the filters that an import adds.
        with warnings.catch_warnings(), prepared_for_jit_ops():
            for index, (name, *value) in enumerate(self.recipe.steps):
                if value:
                    os.environ[name] = value[0]
                elif name not in sys.modules:
                    self._import(name)
                    if PACKAGE in sys.modules or cuda_has_started():
                        raise CannotShare(index)
        # A package may also be a pytest plugin, whose assertions pytest would then want to rewrite.
        patch("_pytest.assertion.rewrite:AssertionRewritingHook._warn_already_imported", lambda *_: None)

    def _import(self, name: str) -> None:
        before = dict(os.environ)
        # The fork will try again, and show the error.
        with suppress(Exception):
            importlib.import_module(name)
        self.set_by_packages.update(os.environ.items() - before.items())
