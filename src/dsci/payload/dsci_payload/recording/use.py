"""The notes of what this process uses of DeepSpeed.

Each note is appended at once to the file of its user, which is a test, a shared fixture or the start-up.
So a rank that is killed loses nothing.
"""

from __future__ import annotations

import hashlib
import os
import threading
from contextlib import contextmanager, suppress
from os import close, fsencode, write
from os import open as open_descriptor
from types import ModuleType
from typing import Any, Callable, Iterator

SETTINGS_VARIABLE = "DSCI_USE"
USER_VARIABLE = "DSCI_USER"
# The users that are no test: all up to the first test, and whatever pytest runs between tests.
START_UP = "start-up"
BETWEEN_TESTS = "between-tests"

_APPEND = os.O_WRONLY | os.O_APPEND | os.O_CREAT

settings: dict[str, Any] = {}
_user = START_UP
_noted: set[str] = set()
_lasting_notes: list[tuple[str, str]] = []
_silenced_probes: list[tuple[ModuleType, str]] = []
# By thread: the project's modules that are being imported, outermost first.
_importing: dict[int, list[str]] = {}


def key_of(kind: str, name: str) -> str:
    """The name of a user's file. Test ids are too long for that, and hold slashes."""
    return f"{kind}-{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:24]}"


def current_user() -> str:
    return _user


def switch_to(user: str) -> str:
    """Charge all further use to `user`. Gives the user until now."""
    global _user
    before, _user = _user, user
    os.environ[USER_VARIABLE] = user
    _noted.clear()
    _rearm_probes()
    for kind, name in _lasting_notes if _is_a_test() else ():
        note(kind, name)
    return before


@contextmanager
def charged_to(user: str) -> Iterator[None]:
    before = switch_to(user)
    try:
        yield
    finally:
        switch_to(before)


def note(kind: str, name: str = "", detail: str = "") -> None:
    imports = _importing.get(threading.get_ident())
    line = f"{kind}\t{name}\t{detail}\t{imports[-1] if imports else ''}\n"
    if line in _noted:
        return
    _noted.add(line)
    # The folder is gone only for a process that outlives the phase.
    with suppress(FileNotFoundError):
        descriptor = open_descriptor(f"{settings['folder']}/{_user}", _APPEND, 0o644)
        write(descriptor, fsencode(line))
        close(descriptor)


def note_for_good(kind: str, name: str) -> None:
    """An op or a module is loaded once and then kept, so every later test in this process may need it."""
    if _is_a_test():
        _lasting_notes.append((kind, name))
    note(kind, name)


@contextmanager
def importing(file: str) -> Iterator[None]:
    note_for_good("imported", file)
    imports = _importing.setdefault(threading.get_ident(), [])
    imports.append(file)
    _rearm_probes()
    try:
        yield
    finally:
        imports.pop()


def probe_board(on_hit: Callable[[str], None]) -> ModuleType:
    """A module that calls `on_hit` when a user first reads an attribute that starts with `at_`.

    torch.compile reads such an attribute while it traces, with no break in its graph.
    """
    board = ModuleType("dsci_probes")

    def first_hit(probe: str) -> None:
        if not probe.startswith("at_"):
            raise AttributeError(probe)
        on_hit(probe[3:])
        # What an import ran, the test may run again.
        if not any(_importing.values()):
            setattr(board, probe, None)
            _silenced_probes.append((board, probe))

    vars(board)["__getattr__"] = first_hit
    return board


def project_path(path: Any) -> str:
    """The path from the project's root, for a file of the tree or of the installed package. Else empty."""
    whole = os.path.abspath(os.fsdecode(path))
    for folder, prefix in settings["roots"]:
        if whole.startswith(folder):
            return str(prefix + whole[len(folder) :])
    return ""


def _is_a_test() -> bool:
    return _user not in (START_UP, BETWEEN_TESTS)


def _rearm_probes() -> None:
    while _silenced_probes:
        board, probe = _silenced_probes.pop()
        vars(board).pop(probe, None)
