"""Notes what a test leaves for the later tests of its process, such as a value in a cache."""

from __future__ import annotations

import gc
import logging
import os
from operator import is_
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any, Mapping

from dsci_payload.recording import recorder, use
from dsci_payload.recording.fingerprints import ATOMS, is_a

_NOT_WATCHED = (*ATOMS, ModuleType, type, CodeType, FrameType, logging.Logger)
_MOST_OBJECTS = 5000


class _Value:
    """One value, with the objects inside it."""

    def __init__(self, value: Any) -> None:
        self.value = value
        inside: dict[int, Any] = {}
        waiting = [value]
        while waiting and len(inside) < _MOST_OBJECTS:
            one = waiting.pop(0)
            if is_a(one, FunctionType):
                # Its globals are watched by their own names.
                waiting += [one.__defaults__, one.__kwdefaults__, one.__closure__, vars(one)]
            elif not (is_a(one, _NOT_WATCHED) or id(one) in inside or _is_pytests(one)):
                inside[id(one)] = one
                waiting += gc.get_referents(one)
        self._inside = list(inside.values())
        self._contents = gc.get_referents(*self._inside)

    def has_changed(self) -> bool:
        contents = gc.get_referents(*self._inside)
        return len(contents) != len(self._contents) or not all(map(is_, contents, self._contents))


class Leftovers:
    def __init__(self) -> None:
        # Each has its file, its live names, and the values that those had at the last look.
        self._namespaces: list[tuple[str, Mapping[str, Any], dict[str, _Value]]] = []
        self._variables: dict[str, str] | None = None

    def watch_variables(self) -> None:
        self._variables = _variables()

    def watch_module(self, module: ModuleType) -> None:
        file = use.project_path(recorder.modules[module].co_filename)
        classes = [
            one for one in vars(module).values() if is_a(one, type) and one.__module__ == module.__name__
        ]
        for owner in (module, *classes):
            self.watch(file, vars(owner))

    def watch(self, file: str, names: Mapping[str, Any]) -> None:
        self._namespaces.append((file, names, {name: _Value(value) for name, value in _own(names).items()}))

    def note_changes(self) -> None:
        if self._variables is not None:
            for name, _ in self._variables.items() ^ _variables().items():
                use.note("left", "", name)
            self.watch_variables()
        for file, names, known in self._namespaces:
            now = _own(names)
            for name in known.keys() - now.keys():
                use.note("left", file, name)
                del known[name]
            for name, value in now.items():
                if name not in known or known[name].value is not value or known[name].has_changed():
                    use.note("left", file, name)
                    known[name] = _Value(value)


def _own(names: Mapping[str, Any]) -> dict[str, Any]:
    """Without Python's own bookkeeping, and the submodules that an import adds."""
    return {
        name: value
        for name, value in list(names.items())
        if not (name[:2] == name[-2:] == "__" or name == "_abc_impl" or type(value) is ModuleType)
    }


def _variables() -> dict[str, str]:
    return {name: text for name, text in os.environ.items() if not name.startswith(("DSCI_", "PYTEST_"))}


def _is_pytests(value: Any) -> bool:
    return str(type(value).__module__).startswith(("_pytest", "pluggy"))
