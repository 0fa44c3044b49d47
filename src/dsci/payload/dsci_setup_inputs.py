"""Notes what a setup.py looks at, so that it need not run again until some of that changes."""

from __future__ import annotations

import os
import sys
from typing import Any


class Inputs:
    def __init__(self) -> None:
        self._root = os.path.join(os.getcwd(), "")
        self._variables: set[str] = set()
        self._written: set[str] = set()
        self._read_to_decide: set[str] = set()
        self._read_to_package: set[str] = set()
        self._is_packaging = False
        sys.addaudithook(self._audit)
        self._watch_variables()
        self._watch_packaging()

    def noted(self) -> dict[str, list[str]]:
        return {
            "variables": sorted(self._variables),
            "written": self._in_project(self._written),
            "read_to_decide": self._in_project(self._read_to_decide),
            "read_to_package": self._in_project(self._read_to_package),
        }

    def _in_project(self, paths: set[str]) -> list[str]:
        real = {os.path.realpath(path) for path in paths if os.path.abspath(path).startswith(self._root)}
        return sorted(os.path.relpath(path, self._root) for path in real)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event != "open" or isinstance(arguments[0], int):
            return
        path = os.path.abspath(os.fsdecode(arguments[0]))
        folder, name = os.path.split(path)
        if arguments[2] & (os.O_WRONLY | os.O_RDWR):
            self._written.add(path)
        elif os.path.basename(folder) == "__pycache__":
            # Every import tries the bytecode first.
            self._read_to_decide.add(os.path.join(os.path.dirname(folder), name.partition(".")[0] + ".py"))
        else:
            (self._read_to_package if self._is_packaging else self._read_to_decide).add(path)

    def _watch_variables(self) -> None:
        kind: Any = type(os.environ)
        stock = kind.__getitem__

        def look_up(variables: Any, name: Any) -> Any:
            # A copy of all variables is only made to start a program.
            if sys._getframe(1).f_code.co_name not in ("copy", "__iter__"):
                self._variables.add(os.fsdecode(name))
            return stock(variables, name)

        kind.__getitem__ = look_up

    def _watch_packaging(self) -> None:
        from setuptools import Distribution

        kind: Any = Distribution
        stock = kind.run_commands

        def run_commands(distribution: Any) -> None:
            self._is_packaging = True
            stock(distribution)

        kind.run_commands = run_commands
