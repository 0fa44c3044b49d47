"""Watches what DeepSpeed's own modules import, and which variables they set, while it is imported."""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any, Callable

from dsci_payload.patches import patch

PACKAGE = "deepspeed"
SETS = " sets "


def is_own(module: str) -> bool:
    return module.partition(".")[0] == PACKAGE


class Watcher:
    def __init__(self, on_variable: Callable[[str, str, str], None] = lambda file, name, value: None) -> None:
        # In order, each as a sentence such as "deepspeed.ops imports torch.nn".
        self.acts: list[str] = []
        # Those without which other modules would be loaded, or would see other variables.
        self.essential: list[str] = []
        self._on_variable = on_variable

        def watched_import(
            name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
        ) -> Any:
            __tracebackhide__ = True
            importer = str(globals.get("__name__")) if type(globals) is dict else ""
            if level or is_own(name) or not is_own(importer):
                return stock(name, globals, locals, fromlist, level)
            for item in fromlist or [""]:
                act, loaded = f"{importer} imports {name}.{item}".rstrip("."), len(sys.modules)
                module = stock(name, globals, locals, [item] if item else (), level)
                self.acts.append(act)
                if len(sys.modules) > loaded:
                    self.essential.append(act)
            return module

        # warnings.warn skips the import system's frames by their file's name, and must skip this one too.
        watched_import.__code__ = watched_import.__code__.replace(co_filename="<dsci importlib._bootstrap>")
        stock = self._stock_import = patch("builtins:__import__", watched_import)
        self._stock_putenv = patch("os:putenv", self._putenv)

    def stop(self) -> None:
        patch("builtins:__import__", self._stock_import)
        patch("os:putenv", self._stock_putenv)

    def _putenv(self, name: Any, value: Any) -> None:
        caller: Any = sys._getframe(1)
        while caller.f_globals.get("__name__") in ("os", "collections.abc", "_collections_abc"):
            caller = caller.f_back
        self._on_variable(caller.f_code.co_filename, os.fsdecode(name), os.fsdecode(value))
        if is_own(module := str(caller.f_globals.get("__name__"))):
            self.acts.append(act := f"{module}{SETS}{os.fsdecode(name)}={os.fsdecode(value)}")
            self.essential.append(act)
        self._stock_putenv(name, value)


class AroundThePackage:
    """For `sys.meta_path`. A test file may import DeepSpeed first, or pytest-randomly, for its seed."""

    def __init__(self, before: Callable[[], None], after: Callable[[list[str]], None]) -> None:
        """`after` gets the acts of an import that has succeeded."""
        self._before, self._after = before, after

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        if name != PACKAGE or not (spec := PathFinder.find_spec(name)):
            return None

        def exec_module(module: ModuleType) -> None:
            __tracebackhide__ = True
            self._before()
            watcher = Watcher()
            try:
                stock(module)
            finally:
                watcher.stop()
            self._after(watcher.acts)

        stock = patch("importlib.machinery:SourceFileLoader.exec_module", exec_module, on=spec.loader)
        return spec
