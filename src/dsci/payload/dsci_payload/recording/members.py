"""The entries that a module or a class has in a snapshot. `entry_names` explains their prefixes."""

from __future__ import annotations

import dataclasses
import re
from types import FunctionType, ModuleType
from typing import Any, Callable, Collection, Iterator, Tuple

from dsci_payload.recording.entry_names import FIELD, UNNAMED, UNNAMED_UNLESS_NEW
from dsci_payload.recording.fingerprints import is_a
from dsci_payload.recording.lookups import WATCHED

Member = Tuple[str, Any]

# No code can ask for this name, so it matters only to those who list all names.
_ORDER = "the order of its names"
_BOOKKEEPING = re.compile(
    r"__(builtins|cached|file|loader|spec|path|doc|warningregistry|dict|weakref|slotnames|firstlineno"
    r"|static_attributes|annotate\w*|annotations_cache|dsci_\w+)__|_abc_impl"
)
_MODULE_HOOKS = re.compile(r"__(getattr|dir|all)__|pytest\w+")
_MADE_FROM_FIELDS = re.compile(
    r"__(pydantic_(?!decorators)\w+|dataclass_fields|signature|match_args|slots|annotations)__"
)
_METHODS = (FunctionType, staticmethod, classmethod, property)


def members_of_module(module: ModuleType) -> Iterator[Member]:
    members = _own(module)
    members.pop("__annotations__", None)
    yield _ORDER, " ".join(members)
    for name, value in members.items():
        yield UNNAMED + name if _MODULE_HOOKS.fullmatch(name) else name, value


def members_of_class(
    kind: type, library_words: Collection[str], is_probed: Callable[[Any], bool]
) -> Iterator[Member]:
    """`library_words` are the members of other packages' classes, which those may look for on any object."""
    members = _own(kind)
    yield f"{UNNAMED}bases", (type(kind), kind.__mro__[1:])
    yield "__subclasses__", type.__subclasses__(kind)
    yield _ORDER, " ".join(members)
    if WATCHED in vars(kind):
        is_model = "__pydantic_fields__" in members
        for name, value in _model_fields(kind) if is_model else _dataclass_fields(kind):
            yield name, value
            if name.startswith(FIELD) and name[1:] in members:
                yield name, members.pop(name[1:])
        # The rest of what dataclasses and pydantic add only repeats the fields.
        members = {
            name: value
            for name, value in members.items()
            if not _MADE_FROM_FIELDS.fullmatch(name) and (is_probed(value) or not is_a(value, FunctionType))
        }
    for name, value in members.items():
        yield from _plain_member(name, value, name in library_words)


def _own(owner: Any) -> dict[str, Any]:
    return {name: value for name, value in list(vars(owner).items()) if not _BOOKKEEPING.fullmatch(str(name))}


def _plain_member(name: str, value: Any, is_library_word: bool) -> Iterator[Member]:
    if name == "__abstractmethods__":
        yield UNNAMED + name, bool(value)
    elif name[0] == name[-1] == "_" and name != "__annotations__":
        yield UNNAMED + name, value
    else:
        yield name, value
        if is_library_word:
            # The probes show who calls a method, once it exists.
            yield UNNAMED + name, type(value) if is_a(value, _METHODS) else value


def _model_fields(model: Any) -> Iterator[Member]:
    validated = {
        name for one in model.__pydantic_decorators__.field_validators.values() for name in one.info.fields
    }
    for name, field in model.__pydantic_fields__.items():
        # A validator gets the default without naming it.
        has_validator = validated & {name, "*"} or any(hasattr(one, "func") for one in field.metadata)
        is_plain = not (field.is_required() or field.alias or field.json_schema_extra or has_validator)
        yield from _field(name, field, is_plain, field.default if has_validator else None)


def _dataclass_fields(kind: Any) -> Iterator[Member]:
    fields = dataclasses.fields(kind)
    for place, field in enumerate(fields):
        is_plain = field.default is not dataclasses.MISSING or field.default_factory in (dict, list, set)
        yield from _field(field.name, field, is_plain, place)
    # An InitVar or a ClassVar.
    for name, other in kind.__dataclass_fields__.items():
        if other not in fields:
            yield UNNAMED + name, other


def _field(name: str, field: Any, is_plain: bool, more: Any) -> Iterator[Member]:
    """A default matters to those who read the field. Its other settings matter to all who use the class."""
    public = (slot for slot in type(field).__slots__ if not slot.startswith("_"))
    settings = [getattr(field, slot) for slot in public if slot not in ("default", "description", "name")]
    yield FIELD + name, field.default
    yield (UNNAMED_UNLESS_NEW if is_plain else UNNAMED) + name, [settings, more]
