"""What probed code calls to note the names that its source does not spell out.

torch.compile traces these functions, so they note only through a probe board.
"""

from __future__ import annotations

import re
from functools import wraps
from types import ModuleType
from typing import Any

from dsci_payload.recording import acts
from dsci_payload.recording.use import note, probe_board

# Marks a class whose instances tell when all their fields are read at once.
WATCHED = "__dsci_watched__"
_READ_ALL_FIELDS = (
    *("__repr__", "__str__", "__iter__", "__eq__", "__lt__", "__le__", "__gt__", "__ge__"),
    *("model_dump", "model_dump_json"),
)


def note_words(text: str) -> None:
    for word in re.findall(r"[^\W\d]\w*", text):
        note("named", word)


_names = probe_board(note_words)
_listings = probe_board(lambda owner: note("listed", owner.rpartition(".")[2]))
_dumps = probe_board(lambda owner: note("dumped", owner))


def probes_for(file: str) -> ModuleType:
    board = probe_board(lambda line: note("ran", file, line.replace("_", "-")))
    vars(board).update(named=named, listed=listed, dumped=dumped, passed_on=passed_on)
    vars(board).update(acting=acts.acting, handing=acts.handing, decorating=acts.decorating)
    return board


def named(name: Any) -> Any:
    if isinstance(name, str):
        getattr(_names, "at_" + name)
    return name


def passed_on(function: Any) -> Any:
    if function is getattr:
        return lambda subject, name, *default: getattr(subject, named(name), *default)
    return (lambda subject: vars(dumped(subject))) if function is vars else function


def listed(subject: Any) -> Any:
    """All names of a module or class are seen."""
    if issubclass(type(subject), ModuleType):
        getattr(_listings, "at_" + subject.__name__)
    else:
        for owner in (subject if issubclass(type(subject), type) else type(subject)).__mro__:
            getattr(_listings, "at_" + owner.__name__)
    return subject


def dumped(subject: Any) -> Any:
    """All that an object holds is seen. An instance holds its fields, but no other member of its class."""
    if issubclass(type(subject), (ModuleType, type)):
        listed(subject)
    elif hasattr(type(subject), WATCHED):
        getattr(_dumps, "at_" + type(subject).__name__)
    return subject


def watch_fields(module: ModuleType) -> None:
    """A dataclass or a pydantic model can be printed or compared, which reads fields without naming them."""
    for value in list(vars(module).values()):
        members = vars(value) if issubclass(type(value), type) else {}
        has_fields = "__dataclass_fields__" in members or "__pydantic_fields__" in members
        if has_fields and value.__module__ == module.__name__ and WATCHED not in members:
            setattr(value, WATCHED, True)
            for name in _READ_ALL_FIELDS:
                if getattr(value, name, None) not in (None, getattr(object, name, None)):
                    setattr(value, name, _dumping(value, name))


def _dumping(owner: type, name: str) -> Any:
    own = vars(owner).get(name)

    @wraps(getattr(owner, name))
    def method(self: Any, *arguments: Any, **keywords: Any) -> Any:
        dumped(self)
        stock = own.__get__(self) if own else getattr(super(owner, self), name)
        return stock(*arguments, **keywords)

    return method
