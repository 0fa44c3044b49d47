"""Holding nested dataclasses to their annotations. Job files are Python, and nothing else checks them."""

import os
import reprlib
from collections.abc import Iterable, Mapping, Set
from dataclasses import fields, is_dataclass, replace
from datetime import date
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

T = TypeVar("T")
_annotations = cache(get_type_hints)


class WrongType(Exception):
    def __init__(self, place: str, wanted: Any, value: object) -> None:
        found = type(value).__name__ if is_dataclass(type(value)) else reprlib.repr(value)
        super().__init__(f"`{place}` must be {_described(wanted)}, not {found}.")
        self.place = place
        is_lone_item = get_origin(wanted) is tuple and value is not None and not _is_collection(value)
        self.hints = ["A tuple of one needs a comma: (item,)."] if is_lone_item else []


def conformed(value: T, kind: type[T]) -> T:
    """The value with exactly the annotated types, or else a WrongType.

    What can only mean one thing is converted: a list to a tuple, a dict to pairs, a Path or date to a str.
    """
    result: T = _conform(value, kind, "")
    return result


def _conform(value: Any, wanted: Any, place: str) -> Any:
    for kind in _alternatives(wanted):
        if get_origin(kind) is tuple:
            if (items := _as_items(value, kind)) is not None:
                return tuple(_conform(*item, f"{place}[{index}]") for index, item in enumerate(items))
        elif get_origin(kind) is Literal:
            if value in get_args(kind):
                return value
        elif is_dataclass(kind):
            if isinstance(value, kind):  # type: ignore[arg-type]
                return _conform_fields(value, kind, place)
        elif _is_scalar_of(value, kind):
            return value if kind in (float, NoneType) or isinstance(value, kind) else kind(value)
    raise WrongType(place, wanted, value)


def _conform_fields(value: Any, kind: Any, place: str) -> Any:
    changes = {}
    for field in fields(kind):
        given, wanted = getattr(value, field.name), _annotations(kind)[field.name]
        name = f"{place}.{field.name}".lstrip(".")
        # None says "not set" as plainly as an empty default does.
        if given is field.default or (given is None and field.default in ("", 0)):
            changes[field.name] = field.default
            continue
        try:
            changes[field.name] = _conform(given, wanted, name)
        except WrongType as error:
            if error.place != name and "." not in error.place.removeprefix(name):
                error.hints.insert(0, f"`{field.name}` is {_described(wanted)}.")
            raise
    return replace(value, **changes)


def _as_items(value: Any, kind: Any) -> list[tuple[Any, Any]] | None:
    """Each item with its wanted type, or None if the value cannot be such a tuple."""
    if not _is_collection(value):
        return None
    kinds = get_args(kind)
    if isinstance(value, Mapping):
        if get_origin(kinds[0]) is not tuple:
            return None
        value = value.items()
    elif isinstance(value, Set):
        value = sorted(value, key=repr)
    items = list(value)
    if kinds[-1] is ...:
        return [(item, kinds[0]) for item in items]
    return list(zip(items, kinds, strict=True)) if len(items) == len(kinds) else None


def _is_collection(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)


def _is_scalar_of(value: object, kind: type) -> bool:
    if isinstance(value, bool):
        return kind is bool
    if isinstance(value, int):
        return kind in (int, float) or (kind is bool and value in (0, 1))
    if isinstance(value, float):
        return kind is float or (kind is int and value.is_integer())
    return isinstance(value, kind) or (kind is str and isinstance(value, os.PathLike | date))


def _alternatives(kind: Any) -> tuple[Any, ...]:
    return get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)


def _described(kind: Any) -> str:
    text = _spelled(kind)
    return text if text[0] == "'" else f"{'an' if text[0].lower() in 'aeiou' else 'a'} {text}"


def _spelled(kind: Any) -> str:
    """As in the source, without the names of modules."""
    if len(_alternatives(kind)) > 1:
        return " | ".join(map(_spelled, get_args(kind)))
    if get_origin(kind) is tuple:
        return f"tuple[{', '.join(map(_spelled, get_args(kind)))}]"
    if get_origin(kind) is Literal:
        return " | ".join(map(repr, get_args(kind)))
    return {...: "...", NoneType: "None"}.get(kind) or str(kind.__name__)
