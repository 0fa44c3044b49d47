"""Notes the files, programs and ops that this process uses, from Python's audit events."""

from __future__ import annotations

import os
import re
import sys
from contextlib import suppress
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from dsci_payload.recording.lookups import note_words
from dsci_payload.recording.probes import PROBES
from dsci_payload.recording.use import SETTINGS_VARIABLE, note, note_for_good, project_path, settings

# These read source and folders to import, to collect or to quote.
_SOURCE_READERS = ("importlib", "tokenize", "linecache", "_frozen_importlib", "_pytest", "dsci_payload")
_PYTHON = re.compile(r"python[\d.]*|deepspeed|ds|torchrun")
_SHELL = re.compile(r"(ba|da|z)?sh")
_LEAVES_THE_MACHINE = ("ssh", "pdsh", "srun")
_LIBRARIES = (sys.prefix, sys.base_prefix, str(Path(__file__).parents[2]), "<frozen")


def on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _HANDLERS:
        # A relative path has no meaning once a test has deleted its current folder.
        with suppress(FileNotFoundError):
            _HANDLERS[event](*arguments)


def note_read(path: Any) -> None:
    if file := project_path(path):
        note("read", file)


def _opened(path: Any, _mode: Any, _flags: int) -> None:
    if isinstance(path, int) or not (file := project_path(path)) or "__pycache__" in file:
        return
    if not (file.endswith(".py") and _caller().startswith(_SOURCE_READERS)):
        note("read", file)


def _listed_folder(path: Any) -> None:
    # The slash makes a project's path of its root too.
    folder = "" if isinstance(path, int) else project_path(os.path.join(os.fsdecode(path or "."), "_"))
    if folder and not _caller().startswith(_SOURCE_READERS):
        note("browsed", os.path.dirname(folder) or ".")


def _caller() -> str:
    """The module behind the event, itself or through pathlib. Empty if Python is opening its script."""
    frame = sys._getframe(2).f_back
    while frame and frame.f_globals.get("__name__", "").startswith("pathlib"):
        frame = frame.f_back
    return str(frame.f_globals.get("__name__", "")) if frame else ""


def _executed(code: Any) -> None:
    """A script, or the text of `exec` or `python -c`, has no probes. All its words count as looked up."""
    if not isinstance(code, CodeType) or PROBES in code.co_names or code.co_filename.startswith(_LIBRARIES):
        return
    caller = sys._getframe(1).f_back
    maker = caller.f_code.co_filename if caller else ""
    # Such as the methods that dataclasses writes. What pytest evaluates is the text of a test's skipif.
    is_generated = (
        code.co_filename.startswith("<") and maker.startswith(_LIBRARIES) and "_pytest" not in maker
    )
    if not is_generated:
        _note_words_of(code)


def _note_words_of(code: CodeType) -> None:
    for word in (*code.co_names, *code.co_consts):
        if isinstance(word, CodeType):
            _note_words_of(word)
        elif isinstance(word, str):
            note_words(word)
    if {"dir", "vars", "getmembers", "getattr", "__dict__"}.intersection(code.co_names):
        note("listed", "*")


def _started(program: Any, words: Any, folder: Any = None, variables: Any = None) -> None:
    name = os.path.basename(os.fsdecode(program))
    is_python = _PYTHON.fullmatch(name)
    is_unobserved = variables is not None and SETTINGS_VARIABLE not in variables
    words = [os.fsdecode(word) for word in (words if isinstance(words, (list, tuple)) else [words])]
    # With these, Python reads no .pth file.
    is_unobserved |= bool(is_python and "-S" in words[1:3])
    if name in _LEAVES_THE_MACHINE or (is_unobserved and (is_python or _SHELL.fullmatch(name))):
        note("lost", name)
    if not is_python and (_SHELL.fullmatch(name) or ("/" in os.fsdecode(program) and project_path(program))):
        note("shell")
    parts = [part for word in words for part in word.split()]
    for word in {*words, *parts}:
        if os.path.isfile(path := os.path.join(os.fsdecode(folder or ""), word)):
            note_read(path)


def _loaded_library(path: Any) -> None:
    # A bare name is one of the system's libraries.
    if "/" not in str(path) or not (project_path(path) or str(path).startswith(settings["jit"])):
        return
    op = os.path.basename(path).partition(".")[0]
    note_for_good("op", op)
    for source in _sources_of_the_loading_builder(sys._getframe()):
        note("source", op, project_path(source) or source)


def _sources_of_the_loading_builder(frame: FrameType | None) -> list[str]:
    while frame:
        if frame.f_code.co_name in ("load", "jit_load"):
            builder: Any = frame.f_locals.get("self")
            if hasattr(builder, "sources") and hasattr(builder, "deepspeed_src_path"):
                return [builder.deepspeed_src_path(source) for source in builder.sources()]
        frame = frame.f_back
    return []


_HANDLERS: dict[str, Any] = {
    "open": _opened,
    "os.listdir": _listed_folder,
    "os.scandir": _listed_folder,
    "exec": _executed,
    "cpython.run_file": note_read,
    "subprocess.Popen": _started,
    "os.system": lambda command: _started("sh", command),
    "ctypes.dlopen": _loaded_library,
    # Only an extension module is announced with its file.
    "import": lambda _module, path, *_: _loaded_library(path),
}
