"""Fingerprints of values. Two processes get the same one for values that no test can tell apart.

A function's body is no part of its fingerprint, since the probes show who runs that. A class or a module of
the project stands for itself, and its members have fingerprints of their own.
"""

from __future__ import annotations

import copyreg
import gc
import hashlib
import inspect
import os
import re
import sys
import threading
import weakref
from collections import Counter, deque
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from pathlib import PurePath
from types import CodeType, FunctionType, MappingProxyType, MemberDescriptorType, ModuleType
from typing import Any, Iterator

from dsci_payload.recording import recorder, use
from dsci_payload.recording.entry_names import Entry
from dsci_payload.recording.probes import words_of

ATOMS = (type(None), bool, int, float, complex, str, bytes, type(...))
CONTAINERS = (dict, list, tuple, set, frozenset, deque)
# All their state is in attributes, or in the objects that the garbage collector sees.
_TRANSPARENT = (
    *(property, staticmethod, classmethod, MappingProxyType, weakref.ref, type(lru_cache(print))),
    *(type(threading.Lock()), type(threading.RLock()), threading.local),
)
_WAYS_TO_CALL = (
    inspect.CO_VARARGS
    | inspect.CO_VARKEYWORDS
    | inspect.CO_GENERATOR
    | inspect.CO_COROUTINE
    | inspect.CO_ASYNC_GENERATOR
)
# An address in a repr or in pydantic's schema, and a name from tempfile.
_BY_CHANCE = r"(?<= at )0x[0-9a-f]+|(?<=\w:)\d{14,15}\b|(?<=/tmp)[a-z0-9_]{8}\b"
# Their objects are named handles for torch's dispatcher. The probes show who runs a custom op's code.
_TORCHS_OPERATORS = ("torch._ops", "torch.library")
_MOST_PARTS = 200_000


def is_a(value: Any, kinds: Any) -> bool:
    """Unlike isinstance, this runs none of a proxy's code."""
    return issubclass(type(value), kinds)


def library_modules() -> dict[str, ModuleType]:
    return {
        name: module
        for name, module in list(sys.modules.items())
        if is_a(module, ModuleType) and not (module in recorder.modules or name.startswith("dsci_payload"))
    }


class Fingerprints:
    def __init__(self) -> None:
        self.files = {module: _real_path(code.co_filename) for module, code in recorder.modules.items()}
        self._files_by_name = {vars(module).get("__name__"): file for module, file in self.files.items()}
        # By id: the project's classes that were met, each with its name as an owner.
        self.classes: dict[int, tuple[str, type]] = {}
        self._namesakes: Counter[str] = Counter()
        # By id: what other packages have a name for.
        self.library: dict[int, tuple[str, Any]] = {}
        for module_name, module in sorted(
            library_modules().items(), key=lambda item: (len(item[0]), item[0])
        ):
            for name, value in list(vars(module).items()):
                self.library.setdefault(id(value), (f"{module_name}.{name}", value))
        self._places = {
            id(inner): place
            for module, code in recorder.modules.items()
            for inner, place in _places_in(code, self.files[module])
        }
        # By id: the first name that led to a changeable object. It tells an alias from a copy.
        self._homes: dict[int, tuple[str, Any]] = {}
        self._compiled = self._compiled_functions()
        self._varying = _varying_texts()

    def of(self, value: Any, name: str = "") -> Entry:
        digest, held, words = hashlib.sha256(), set(), set()
        seen: dict[int, tuple[int, Any]] = {}
        waiting = [value]
        while waiting:
            one = waiting.pop()
            if type(one) is str:
                label = self._varying.sub("", repr(one))
                words.update(words_of(self._varying.sub("", one)))
            elif id(one) in seen:
                label = f"again {seen[id(one)][0]}"
            elif owner := self.owner_name(one):
                label = owner
                held.add(owner)
            else:
                try:
                    label, parts = (repr(one), []) if type(one) in ATOMS else self._visit(one, seen, name)
                except Exception:
                    label, parts = _unlike_any(), []
                waiting += parts
            digest.update(f"{label}\0".encode(errors="replace"))
        return digest.hexdigest()[:12], sorted(held), sorted(words)

    def owner_name(self, value: Any) -> str:
        """Empty for all but the project's modules and classes."""
        if is_a(value, ModuleType):
            return self.files.get(value, "")
        if not (is_a(value, type) and (file := self.file_of(value))):
            return ""
        if id(value) not in self.classes:
            # A function may make several classes of one name.
            name = f"{file}::{value.__qualname__}"
            self.classes[id(value)] = name + "'" * self._namesakes[name], value
            self._namesakes[name] += 1
        return self.classes[id(value)][0]

    def file_of(self, definition: Any) -> str:
        """Empty unless the class or function is the project's."""
        name = getattr(definition, "__module__", None)
        return self._files_by_name.get(name, "") if type(name) is str else ""

    def is_probed(self, value: Any) -> bool:
        """Whether it is a function from the project's source, or wraps one."""
        functions = (value, inspect.unwrap(value)) if is_a(value, FunctionType) else ()
        return any(id(getattr(one, "__code__", None)) in self._places for one in functions)

    def _visit(self, value: Any, seen: dict[int, tuple[int, Any]], name: str) -> tuple[str, list[Any]]:
        seen[id(value)] = len(seen), value
        label, parts = self._open(value) if len(seen) < _MOST_PARTS else (_unlike_any(), [])
        return f"{label} {len(parts)} {self._home(value, name)}", parts

    def _open(self, value: Any) -> tuple[str, list[Any]]:
        """A label for what the value is, and the values inside it."""
        kind = type(value)
        if id(value) in self._compiled:
            return self._compiled[id(value)]
        if kind is FunctionType and id(value.__code__) in self._places:
            return self._function(value)
        if is_a(value, ModuleType):
            return f"module {vars(value).get('__name__')}", []
        if id(value) in self.library and not self._may_be_the_projects(value):
            return self.library[id(value)][0], []
        if kind is FunctionType:
            return self._function(value)
        if kind is CodeType:
            return self._places.get(id(value)) or f"{value.co_code.hex()} {value.co_names}", []
        if is_a(value, type):
            is_made_at_run_time = "<locals>" in value.__qualname__ or value.__module__ in ("types", "abc")
            return f"{value.__module__}.{value.__qualname__}", _state(value) if is_made_at_run_time else []
        return self._instance(value)

    def _may_be_the_projects(self, value: Any) -> bool:
        """The project may have handed it to the package that has a name for it."""
        return type(value) in CONTAINERS or bool(self.file_of(type(value)))

    def _function(self, function: FunctionType) -> tuple[str, list[Any]]:
        code = function.__code__
        count = code.co_argcount + code.co_kwonlyargcount
        signature = code.co_varnames[:count], code.co_argcount, code.co_posonlyargcount
        annotations = ""
        # Since Python 3.14, asking evaluates them.
        with suppress(NameError):
            annotations = repr(function.__annotations__)
        parts = [function.__defaults__, *_flat(function.__kwdefaults__ or {})]
        for cell in function.__closure__ or ():
            parts += gc.get_referents(cell)
        if id(code) not in self._places:
            parts += [
                code,
                *(part.encode(errors="replace") if type(part) is str else part for part in code.co_consts),
            ]
        place = self._places.get(id(code), code.co_filename)
        label = f"{place} {function.__name__} {signature} {annotations} {code.co_flags & _WAYS_TO_CALL}"
        return self._varying.sub("", label), [*parts, *_flat(vars(function))]

    def _instance(self, value: Any) -> tuple[str, list[Any]]:
        kind: Any = type(value)
        base: Any = next((base for base in kind.__mro__ if base in (*ATOMS, *CONTAINERS)), None)
        parts = [kind, *_state(value)]
        if base in ATOMS:
            return base.__repr__(value), parts
        if base is dict:
            return "", [*parts, *chain(*dict.items(value))]
        if base in (set, frozenset):
            # Their order depends on addresses.
            return "", [*parts, *sorted(base.__iter__(value), key=self._sort_key)]
        if base:
            return "", [*parts, *base.__iter__(value)]
        if kind.__module__ in _TORCHS_OPERATORS:
            return repr(value), [kind]
        if is_a(value, PurePath):
            return "", [kind, str(value)]
        if any(base.__name__ in ("Tensor", "ndarray") and not self.file_of(base) for base in kind.__mro__):
            # Pickled, a tensor holds its address.
            with suppress(Exception):
                return f"{value.dtype} {value.shape} {value.tolist()}", [*parts, repr(value)]
        if is_a(value, _TRANSPARENT):
            referents = [value()] if is_a(value, weakref.ref) else gc.get_referents(value)
            return "", [*parts, *(() if is_a(value, (property, staticmethod, classmethod)) else referents)]
        # An instance of torch's autograd Function has no native state until it is applied.
        is_plain = kind.__new__ is object.__new__ or any(
            base.__name__ == "_FunctionBase" for base in kind.__mro__
        )
        if not (is_plain and (self.file_of(kind) or kind.__reduce__ is object.__reduce__)):
            # What pickle would store, which leaves out a library's caches.
            with suppress(Exception):
                recipe = copyreg.dispatch_table.get(kind, lambda _: value.__reduce_ex__(4))(value)
                return "", [recipe, *([] if is_plain else parts)]
        return "" if is_plain else _unlike_any(), parts

    def _sort_key(self, value: Any) -> str:
        if name := repr(value) if type(value) in ATOMS else self.owner_name(value):
            return name
        label, parts = self._open(value)
        return label + repr([self.owner_name(part) or (type(part) in ATOMS and part) for part in parts])

    def _home(self, value: Any, name: str) -> str:
        if not (type(value) in (dict, list, set, object) or self.file_of(type(value))):
            return ""
        if name and id(value) not in self._homes:
            self._homes[id(value)] = name, value
        home = self._homes.get(id(value), (name,))[0]
        return "" if home == name else home

    def _compiled_functions(self) -> dict[int, tuple[str, list[Any]]]:
        """TorchScript and Triton run a function's text, so that counts, with all that it names."""
        found = {}
        for function, text in recorder.quoted.items():
            if is_a(function, FunctionType) and function.__name__ in function.__globals__:
                names = sorted(function.__globals__.keys() & set(re.findall(r"\w+", text)))
                compiled = function.__globals__[function.__name__]
                settings = [] if compiled is function else [getattr(compiled, "configs", None)]
                found[id(compiled)] = text, [*settings, *(function.__globals__[name] for name in names)]
        return found


def _state(value: Any) -> list[Any]:
    """The names and values of an object's own attributes, without running its code."""
    state = {}
    for kind in type(value).__mro__ if not is_a(value, type) else ():
        for name, slot in vars(kind).items():
            if type(slot) is MemberDescriptorType and not name.endswith(("dict__", "weakref__", "offset__")):
                with suppress(AttributeError):
                    state[name] = slot.__get__(value)
    with suppress(AttributeError):
        state.update(vars(value) if is_a(value, type) else object.__getattribute__(value, "__dict__"))
    return _flat(state)


def _flat(attributes: dict[str, Any]) -> list[Any]:
    unseen = ("__doc__", "__annotations__", "__dict__", "__weakref__", "_abc_impl")
    # As bytes, their names are no words of the value.
    items = ((ascii(name).encode(), value) for name, value in attributes.items() if name not in unseen)
    return list(chain(*items))


def _places_in(code: CodeType, place: str) -> Iterator[tuple[CodeType, str]]:
    """Each function's place. Unlike a line number, it stays the same when other code is added."""
    names: list[str] = []
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            inner_place = f"{place}.{inner.co_name}#{names.count(inner.co_name)}"
            names.append(inner.co_name)
            yield inner, inner_place
            yield from _places_in(inner, inner_place)


def _varying_texts() -> re.Pattern[str]:
    """What differs between two runs of the same code: folders, addresses, and the commit in the version."""
    commit = getattr(sys.modules.get(f"{recorder.PACKAGE}.git_version_info"), "git_hash", "")
    texts = [*use.settings["varying"], sys.base_prefix, commit]
    return re.compile("|".join([*(re.escape(text) for text in texts if text), _BY_CHANCE]))


def _real_path(path: str) -> str:
    """Links give some of DeepSpeed's files a second name."""
    root = use.settings["roots"][0][0]
    real = os.path.realpath(os.path.join(root, use.project_path(path)))
    return os.path.relpath(real, os.path.realpath(root))


def _unlike_any() -> str:
    """For a value that cannot be compared, and so counts as changed."""
    return os.urandom(8).hex()
