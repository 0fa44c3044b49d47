"""Notes what a setup.py looks at, so that it need not run again until some of that changes.

DeepSpeed's op builders import the whole package on their way to its accelerator. A module counts only if the
build's own code asks for it, or if its import failed.
"""

from __future__ import annotations

import os
import re
import sys
from types import FrameType
from typing import Any, Iterable

from dsci_payload.patches import patch

_READS_MODULES = re.compile(r"^<frozen importlib|/tokenize\.py$")
_READS_VARIABLES_FOR_OTHERS = re.compile(r"(^<frozen |/)(os|_collections_abc)(>|\.py)$")
_PACKAGE_PROPER = re.compile(r"deepspeed/(?!accelerator/|ops/op_builder/)")


class InputWatcher:
    def __init__(self) -> None:
        self._root = os.path.join(os.getcwd(), "")
        # setuptools reads every variable. Of those that steer it, a job lets only these through.
        self._variables = {"CC", "CXX", "AR", "CPP"}
        self._written: set[str] = set()
        self._imported: set[str] = set()
        self._read_to_decide: set[str] = set()
        self._read_to_package: set[str] = set()
        # By file: each module that it imports from, with a name that it takes.
        self._imports: dict[str, list[tuple[str, str]]] = {}
        self._is_packaging = False
        sys.addaudithook(self._audit)
        self._watch_imports()
        self._watch_variables()
        self._watch_packaging()

    def noted(self) -> dict[str, list[str]]:
        loaded = {_file_of(name) for name in list(sys.modules) if name.partition(".")[0] == "deepspeed"}
        in_passing = {file for file in self._imported & loaded if not self._is_build_code(file)}
        return {
            "variables": sorted(self._variables),
            "written": self._in_project(self._written),
            "read_to_decide": self._in_project(
                self._read_to_decide | (self._imported - in_passing) | self._asked_for()
            ),
            "read_to_package": self._in_project(self._read_to_package | in_passing),
        }

    def _asked_for(self) -> set[str]:
        """The modules that the build's code imports from, and those that pass the same names on to them."""
        pending = [
            item for file, items in self._imports.items() if self._is_build_code(file) for item in items
        ]
        seen: set[tuple[str, str]] = set()
        while pending:
            module, name = item = pending.pop()
            if item not in seen:
                seen.add(item)
                inner = self._imports.get(_file_of(module), []) if name else []
                pending += [(source, name) for source, part in inner if part in (name, "*")]
        return {_file_of(path) for module, name in seen for path in (module, f"{module}.{name}")}

    def _in_project(self, paths: Iterable[str]) -> list[str]:
        real = {
            os.path.realpath(path) for path in paths if path.startswith(self._root) and os.path.isfile(path)
        }
        return sorted(os.path.relpath(path, self._root) for path in real)

    def _is_build_code(self, file: str) -> bool:
        return file.startswith(self._root) and not _PACKAGE_PROPER.match(file, len(self._root))

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event != "open" or isinstance(arguments[0], int):
            return
        path = os.path.abspath(os.fsdecode(arguments[0]))
        if not path.startswith(self._root):
            return
        if arguments[2] & (os.O_WRONLY | os.O_RDWR):
            self._written.add(path)
        elif _READS_MODULES.search(sys._getframe(1).f_code.co_filename):
            self._imported.add(re.sub(r"__pycache__/(\w+)\.[^/]*$", r"\1.py", path))
        else:
            (self._read_to_package if self._is_packaging else self._read_to_decide).add(path)

    def _watch_imports(self) -> None:
        def import_(
            name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
        ) -> Any:
            module = stock(name, globals, locals, fromlist, level)
            importer = sys._getframe(1).f_code.co_filename
            if importer.startswith(self._root):
                source = module.__name__ if fromlist else name
                self._imports.setdefault(importer, []).extend((source, part) for part in fromlist or [""])
            return module

        stock = patch("builtins:__import__", import_)

    def _watch_variables(self) -> None:
        def look_up(variables: Any, name: Any) -> Any:
            frame: FrameType | None = sys._getframe(1)
            # A copy of all variables is only made to start a program.
            while frame and frame.f_code.co_name not in ("copy", "__iter__"):
                file = frame.f_code.co_filename
                if not _READS_VARIABLES_FOR_OTHERS.search(file):
                    if self._is_build_code(file) or "/cpp_extension" in file:
                        self._variables.add(os.fsdecode(name))
                    break
                frame = frame.f_back
            return stock(variables, name)

        stock = patch("os:_Environ.__getitem__", look_up)

    def _watch_packaging(self) -> None:
        def run_commands(distribution: Any) -> None:
            self._is_packaging = True
            stock(distribution)

        stock = patch("setuptools:Distribution.run_commands", run_commands)


def _file_of(module: str) -> str:
    return getattr(sys.modules.get(module), "__file__", None) or ""
