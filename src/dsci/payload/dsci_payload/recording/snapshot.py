"""A snapshot of all that the imports have left behind: each name of each module and class of the project."""

from __future__ import annotations

import dataclasses
import logging
import re
from types import FunctionType, ModuleType
from typing import Any, Iterator

from dsci_payload.recording import acts
from dsci_payload.recording.entry_names import FIELD, SHARED, TESTS, UNNAMED, UNNAMED_UNLESS_NEW, Snapshot
from dsci_payload.recording.fingerprints import CONTAINERS, Fingerprints, is_a, library_modules
from dsci_payload.recording.lookups import WATCHED

_BOOKKEEPING = re.compile(
    r"__(builtins|cached|file|loader|spec|path|doc|warningregistry|dict|weakref|slotnames|firstlineno"
    r"|static_attributes|annotate\w*|annotations_cache|dsci_\w+)__|_abc_impl|@.*"
)
_MODULE_HOOKS = re.compile(r"__(getattr|dir|all)__|pytest\w+")
# These repeat the fields, each of which has an entry of its own.
_FROM_FIELDS = re.compile(
    r"__(pydantic_(?!decorators)\w+|dataclass_fields|signature|match_args|slots|annotations)__"
)
_WAYS_TO_LOG = (".debug", ".info", ".warning", ".warning_once", ".error", ".log")
_METHODS = (FunctionType, staticmethod, classmethod, property)


class Entries:
    """Collects the entries of one moment."""

    def __init__(self) -> None:
        self.snapshot: Snapshot = {}
        self._fingerprints = Fingerprints()
        library = (value for _, value in self._fingerprints.library.values() if is_a(value, type))
        # Another package may look for these on any object that it is given.
        self._library_words = {
            name for kind in library if not self._fingerprints.file_of(kind) for name in vars(kind)
        }
        self._classes_done: set[type] = set()

    def add(self, owner: str, name: str, value: Any) -> None:
        # Tests come and go, so none is the home of a value.
        home = "" if owner in (SHARED, TESTS) else f"{owner} {name}"
        fingerprint, held = self._fingerprints.of(value, home)
        # A file may be imported under two names, and a function may make several classes.
        earlier, held_earlier = self.snapshot.setdefault(owner, {}).get(name, ("", []))
        joined = earlier if fingerprint in earlier else earlier + fingerprint
        self.snapshot[owner][name] = joined, sorted(held.union(held_earlier))

    def add_modules(self) -> None:
        for module, file in self._fingerprints.files.items():
            self.snapshot.setdefault(file, {})
            for name, value in list(vars(module).items()):
                if not (_BOOKKEEPING.fullmatch(name) or name == "__annotations__"):
                    self.add(file, UNNAMED + name if _MODULE_HOOKS.fullmatch(name) else name, value)
            self.add_classes()

    def add_classes(self) -> None:
        """Those that the values so far have led to."""
        classes = self._fingerprints.classes
        while waiting := [kind for kind in classes if kind not in self._classes_done]:
            for kind in waiting:
                self._classes_done.add(kind)
                for name, value in self._members(kind):
                    self.add(classes[kind], name, value)

    def add_effects_on_packages(self, when: str) -> None:
        for name, module in library_modules().items():
            is_package = "." not in name and "site-packages" in str(vars(module).get("__file__"))
            self.add(SHARED, f"{UNNAMED if is_package else UNNAMED_UNLESS_NEW}import {name} {when}", None)
        by_name: dict[str, dict[str, Any]] = {}
        for text, subject, value in list(acts.seen):
            name = ".".join(re.findall(r"(?:id|attr)='(\w+)'", text))
            is_message = is_a(subject, logging.Logger) and name.endswith(_WAYS_TO_LOG)
            if self._is_foreign(subject) and not is_message:
                # The state of another package's object is not the project's doing.
                act = text, self._fingerprints.library.get(id(subject), ("",))[0], type(subject), value
                by_name.setdefault(name, {})[self._fingerprints.of(act)[0]] = act
        for name, found in by_name.items():
            self.add(SHARED, f"{UNNAMED}{name} {when}", [found[key] for key in sorted(found)])

    def add_trials_of_defaults(self) -> None:
        """pydantic may refuse a default, and then no instance can be made. This runs the project's code."""
        for kind, owner in list(self._fingerprints.classes.items()):
            if WATCHED in vars(kind) and "__pydantic_fields__" in vars(kind):
                try:
                    kind()
                except Exception as error:
                    self.add(owner, f"{UNNAMED}defaults", str(error))

    def _members(self, kind: type) -> Iterator[tuple[str, Any]]:
        members = vars(kind)
        fields = dict(_fields(kind)) if WATCHED in members else {}
        yield f"{UNNAMED}bases", (type(kind), kind.__mro__[1:])
        yield "__subclasses__", type.__subclasses__(kind)
        yield from fields.items()
        for name, value in list(members.items()):
            is_generated = is_a(value, FunctionType) and not self._fingerprints.is_probed(value)
            repeats_fields = FIELD + name in fields or _FROM_FIELDS.fullmatch(name) or is_generated
            if _BOOKKEEPING.fullmatch(name) or (WATCHED in members and repeats_fields):
                continue
            if name == "__abstractmethods__":
                yield UNNAMED + name, bool(value)
            elif name[0] == name[-1] == "_" and name != "__annotations__":
                yield UNNAMED + name, value
            else:
                yield name, value
                if name in self._library_words:
                    # The probes show who calls a method, once it exists.
                    yield UNNAMED + name, type(value) if is_a(value, _METHODS) else value

    def _is_foreign(self, subject: Any) -> bool:
        """Whether it is another package's. What is done to pytest's tests shows in their own entries."""
        fingerprints = self._fingerprints
        if is_a(subject, CONTAINERS):
            return id(subject) in fingerprints.library
        if is_a(subject, ModuleType):
            return not fingerprints.owner_name(subject) and subject.__name__ != "pytest"
        definition = subject if is_a(subject, (type, FunctionType, type(print))) else type(subject)
        package = str(definition.__module__)
        is_about_tests = package.startswith("_pytest") and not package.startswith("_pytest.config")
        return not (fingerprints.file_of(definition) or package == "builtins" or is_about_tests)


def _fields(kind: Any) -> Iterator[tuple[str, Any]]:
    """A default matters to those who read the field. Its other settings matter to all who use the class."""
    is_model = "__pydantic_fields__" in vars(kind)
    fields = kind.__pydantic_fields__ if is_model else kind.__dataclass_fields__
    for place, (name, field) in enumerate(fields.items()):
        public = (slot for slot in type(field).__slots__ if not slot.startswith("_"))
        settings = {slot: getattr(field, slot) for slot in public if slot not in ("default", "description")}
        if is_model:
            is_required, is_special = field.is_required(), bool(field.alias or field.json_schema_extra)
        else:
            is_required = field.default is dataclasses.MISSING and field.default_factory not in (
                dict,
                list,
                set,
            )
            is_special, settings["place"] = False, place
        yield FIELD + name, field.default
        yield (UNNAMED if is_required or is_special else UNNAMED_UNLESS_NEW) + name, settings
