"""A snapshot of all that the imports have left behind, in the project and in other packages."""

from __future__ import annotations

import logging
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any, Iterable

from dsci_payload.recording import acts
from dsci_payload.recording.entry_names import SHARED, TESTS, UNNAMED, UNNAMED_UNLESS_NEW, Entry, Snapshot
from dsci_payload.recording.fingerprints import CONTAINERS, Fingerprints, is_a, library_modules
from dsci_payload.recording.lookups import WATCHED
from dsci_payload.recording.members import members_of_class, members_of_module

NO_ENTRY: Entry = ("", [], [])
_WAYS_TO_LOG = ("debug", "info", "warning", "warning_once", "error", "log")


def joined(first: Entry, second: Entry) -> Entry:
    return f"{first[0]}+{second[0]}", sorted({*first[1], *second[1]}), sorted({*first[2], *second[2]})


class Entries:
    """Collects the entries of one moment."""

    def __init__(self) -> None:
        self.snapshot: Snapshot = {}
        self._fingerprints = Fingerprints()
        classes = (value for _, value in self._fingerprints.library.values() if is_a(value, type))
        self._library_words = {
            name for kind in classes if not self._fingerprints.file_of(kind) for name in vars(kind)
        }
        self._classes_done = 0

    def add(self, owner: str, name: str, value: Any) -> None:
        # Tests come and go, so none is the home of a value.
        entry = self._fingerprints.of(value, "" if owner in (SHARED, TESTS) else f"{owner} {name}")
        entries = self.snapshot.setdefault(owner, {})
        # A file may be imported under two names.
        entries[name] = entry if entries.get(name, entry) == entry else joined(entries[name], entry)

    def add_modules(self) -> None:
        for module, file in self._fingerprints.files.items():
            for name, value in members_of_module(module):
                self.add(file, name, value)
            self.add_classes()

    def add_classes(self) -> None:
        """Those that the values so far have led to."""
        while waiting := list(self._fingerprints.classes.values())[self._classes_done :]:
            self._classes_done += len(waiting)
            for owner, kind in waiting:
                for name, value in members_of_class(kind, self._library_words, self._fingerprints.is_probed):
                    self.add(owner, name, value)

    def add_effects_on_packages(self, when: str) -> None:
        for name, module in library_modules().items():
            is_package = "." not in name and "site-packages" in str(vars(module).get("__file__"))
            self.add(SHARED, f"{UNNAMED if is_package else UNNAMED_UNLESS_NEW}import {name} {when}", None)
        foreign = {one for one, subjects in list(acts.subjects.items()) if self._is_an_act(one, subjects)}
        by_spelling: dict[str, dict[str, Any]] = {}
        for statement, place, value in list(acts.handed_over):
            if statement in foreign:
                # The last of equal acts has the last word.
                found, key = (
                    by_spelling.setdefault(statement[1], {}),
                    self._fingerprints.of((place, value))[0],
                )
                found.pop(key, None)
                found[key] = place, value
        for spelling, found in by_spelling.items():
            self.add(SHARED, f"{UNNAMED}{spelling} {when}", list(found.values()))

    def add_trials_of_defaults(self) -> None:
        """pydantic may refuse a default, and then no instance can be made. This runs the project's code."""
        for owner, kind in list(self._fingerprints.classes.values()):
            if WATCHED in vars(kind) and "__pydantic_fields__" in vars(kind):
                try:
                    kind()
                except Exception as error:
                    self.add(owner, f"{UNNAMED}defaults", str(error))

    def _is_an_act(self, statement: tuple[str, str, int], subjects: Iterable[Any]) -> bool:
        kind, spelling, _ = statement
        # A method speaks for its object. Called on a class, as `register` is, it speaks for itself too.
        actors = [one.__self__ if is_a(one, (MethodType, BuiltinFunctionType)) else one for one in subjects]
        actors += [one.__func__ for one in subjects if is_a(one, MethodType) and is_a(one.__self__, type)]
        if spelling.rpartition(".")[2] in _WAYS_TO_LOG and any(is_a(one, logging.Logger) for one in actors):
            return False
        packages = set(map(self._package_of, actors)) - {"", "builtins"}
        # What a call does to pytest's tests shows in their own entries.
        return any(kind == acts.STORE or not _is_about_tests(package) for package in packages)

    def _package_of(self, value: Any) -> str:
        """The module that a value is from. Empty if it is the project's."""
        fingerprints = self._fingerprints
        if is_a(value, CONTAINERS):
            return fingerprints.library.get(id(value), ("",))[0]
        if is_a(value, ModuleType):
            return "" if fingerprints.owner_name(value) else str(vars(value).get("__name__"))
        definition = value if is_a(value, (type, FunctionType)) else type(value)
        return "" if fingerprints.file_of(definition) else str(definition.__module__)


def _is_about_tests(package: str) -> bool:
    return package.startswith(("pytest", "_pytest")) and not package.startswith("_pytest.config")
