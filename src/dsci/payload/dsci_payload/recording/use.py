"""Notes what this process uses of DeepSpeed: blocks of code, other files and ops.

A `.pth` file starts it in every Python of a recorded phase. Each use is appended at once to the file of its
user, which is a test, a test file, a fixture or the start-up, so a killed rank loses nothing.
"""

from __future__ import annotations

import hashlib
import json
import marshal
import os
import re
import sys
import threading
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from os import close, fsencode, write
from os import open as open_descriptor
from types import CodeType, FrameType, ModuleType
from typing import Any

SETTINGS_VARIABLE = "DSCI_USE"
USER_VARIABLE = "DSCI_USER"
START_UP = "start-up"

# pytest compiles these itself.
_TEST_FILE = re.compile(r"(^|/)(test_[^/]*|[^/]*_test|conftest)\.py$")
# These read source to import it or to quote it.
_SOURCE_READERS = ("importlib", "tokenize", "linecache", "_frozen_importlib", "_pytest", __name__)
_STARTS_PYTHON = re.compile(r"python[\d.]*|deepspeed|ds|torchrun|(ba)?sh")
_LEAVES_THE_MACHINE = ("ssh", "pdsh", "srun")
_APPEND = os.O_WRONLY | os.O_APPEND | os.O_CREAT

_settings: dict[str, Any] = {}
_user = START_UP
_noted: set[str] = set()
_lasting_notes: list[tuple[str, str]] = []
_silenced_probes: list[tuple[ModuleType, str]] = []
# By thread: the project's modules that are being imported, outermost first.
_importing: dict[int, list[str]] = {}


def start() -> None:
    # Python reads a virtualenv's .pth files more than once.
    if _settings:
        return
    _settings.update(json.loads(os.environ[SETTINGS_VARIABLE]))
    switch_to(os.environ.get(USER_VARIABLE, START_UP))
    _probe_imports()
    _tell_children()
    _note_source_queries()
    sys.addaudithook(_audit)


def key_of(kind: str, name: str) -> str:
    """The name of a user's file. Test ids are too long for that, and hold slashes."""
    return f"{kind}-{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:24]}"


def switch_to(user: str) -> str:
    """Charge all further use to `user`. Gives the user until now."""
    global _user
    before, _user = _user, user
    os.environ[USER_VARIABLE] = user
    _noted.clear()
    _rearm_probes()
    # The start-up counts for all tests, the earlier ones too.
    for kind, name in _lasting_notes if user != START_UP else ():
        note(kind, name)
    return before


def note(kind: str, name: str = "", detail: str = "") -> None:
    imports = _importing.get(threading.get_ident())
    line = f"{kind}\t{name}\t{detail}\t{imports[-1] if imports else ''}\n"
    if line in _noted:
        return
    _noted.add(line)
    # The folder is gone only for a process that outlives the phase.
    with suppress(FileNotFoundError):
        descriptor = open_descriptor(f"{_settings['folder']}/{_user}", _APPEND, 0o644)
        write(descriptor, fsencode(line))
        close(descriptor)


def _note_for_good(kind: str, name: str) -> None:
    """An op or a module is loaded once and then kept, so every later user in this process may need it."""
    _lasting_notes.append((kind, name))
    note(kind, name)


def probes_for(file: str) -> ModuleType:
    probes = ModuleType("dsci_probes_of_a_file")

    def first_hit(name: str) -> None:
        if not name.startswith("line_"):
            raise AttributeError(name)
        note("ran", file, name[5:])
        # What an import ran, the test may run again.
        if not any(_importing.values()):
            setattr(probes, name, None)
            _silenced_probes.append((probes, name))

    vars(probes)["__getattr__"] = first_hit
    return probes


def _rearm_probes() -> None:
    while _silenced_probes:
        probes, name = _silenced_probes.pop()
        vars(probes).pop(name, None)


def _project_path(path: Any) -> str:
    """The path from the project's root, for a file of the tree or of the installed package. Else empty."""
    whole = os.path.abspath(os.fsdecode(path))
    for folder, prefix in _settings["roots"]:
        if whole.startswith(folder):
            return str(prefix + whole[len(folder) :])
    return ""


def _probe_imports() -> None:
    stock_get_code, stock_exec_module = SourceFileLoader.get_code, SourceFileLoader.exec_module

    def get_code(loader: Any, module_name: str) -> CodeType | None:
        file = _project_path(loader.path)
        if file and not _TEST_FILE.search(file):
            return _probed_code(loader.get_data(loader.path), loader.path, file)
        return stock_get_code(loader, module_name)

    def exec_module(loader: Any, module: ModuleType) -> None:
        file = _project_path(loader.path)
        if not file or _TEST_FILE.search(file):
            return stock_exec_module(loader, module)
        # What is imported before the first test counts for all tests anyway.
        (_note_for_good if _user.startswith(("test", "fixture")) else note)("imported", file)
        imports = _importing.setdefault(threading.get_ident(), [])
        imports.append(file)
        _rearm_probes()
        try:
            return stock_exec_module(loader, module)
        finally:
            imports.pop()

    # warnings.warn skips the import system's frames by their file's name, and must skip this one too.
    exec_module.__code__ = exec_module.__code__.replace(co_filename="<dsci importlib._bootstrap>")
    SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]
    SourceFileLoader.exec_module = exec_module  # type: ignore[method-assign, assignment]


def _probed_code(source: bytes, path: str, file: str) -> CodeType:
    """Kept apart from `__pycache__`, where a later run would find it."""
    from dsci_payload.recording.probes import compile_with_probes

    cached = os.path.join(_settings["bytecode"], hashlib.sha256(fsencode(path) + source).hexdigest())
    with suppress(FileNotFoundError), open(cached, "rb") as stored:
        code: CodeType = marshal.loads(stored.read())
        return code
    code = compile_with_probes(source, path, file)
    unfinished = f"{cached}.{os.getpid()}.{threading.get_ident()}"
    with suppress(FileNotFoundError):
        with open(unfinished, "wb") as new:
            new.write(marshal.dumps(code))
        os.replace(unfinished, cached)
    return code


class _SwitchWhenUnpickled:
    def __reduce__(self) -> tuple[Any, ...]:
        return switch_to, (_user,)


def _tell_children() -> None:
    """A forkserver's child has the variables of the server, which an earlier test may have started."""
    from multiprocessing import spawn

    stock = spawn.get_preparation_data
    spawn.get_preparation_data = lambda name: {**stock(name), "dsci_user": _SwitchWhenUnpickled()}


def _note_source_queries() -> None:
    """A test may assert on a function's text, without running it."""
    import inspect

    stock = inspect.getsourcelines

    def getsourcelines(subject: Any) -> Any:
        answer = stock(subject)
        if not any(_importing.values()):
            _note_read(inspect.getsourcefile(inspect.unwrap(subject)) or "")
        return answer

    inspect.getsourcelines = getsourcelines  # type: ignore[assignment]


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _HANDLERS:
        # A relative path has no meaning once a test has deleted its current folder.
        with suppress(FileNotFoundError):
            _HANDLERS[event](*arguments)


def _opened(path: Any, _mode: Any, _flags: int) -> None:
    if isinstance(path, int) or not (file := _project_path(path)) or "__pycache__" in file:
        return
    if not (file.endswith(".py") and _opener().startswith(_SOURCE_READERS)):
        note("read", file)


def _opener() -> str:
    """The module that called `open`, itself or through pathlib. Empty if Python is opening its script."""
    frame = sys._getframe(2).f_back
    while frame and frame.f_globals.get("__name__", "").startswith("pathlib"):
        frame = frame.f_back
    return str(frame.f_globals.get("__name__", "")) if frame else ""


def _note_read(path: str) -> None:
    if file := _project_path(path):
        note("read", file)


def _started(program: Any, words: Any, _folder: Any, variables: Any) -> None:
    name = os.path.basename(os.fsdecode(program))
    is_unobserved = variables is not None and SETTINGS_VARIABLE not in variables
    if name in _LEAVES_THE_MACHINE or (is_unobserved and _STARTS_PYTHON.fullmatch(name)):
        note("lost", name)
    for word in words if isinstance(words, (list, tuple)) else ():
        if isinstance(word, (str, os.PathLike)) and os.path.isfile(word):
            _note_read(os.fspath(word))


def _loaded_library(path: Any) -> None:
    # A bare name is one of the system's libraries.
    if "/" not in str(path) or not (_project_path(path) or str(path).startswith(_settings["jit"])):
        return
    op = os.path.basename(path).partition(".")[0]
    _note_for_good("op", op)
    for source in _sources_of_the_loading_builder(sys._getframe()):
        note("source", op, _project_path(source) or source)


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
    "cpython.run_file": _note_read,
    "subprocess.Popen": _started,
    "ctypes.dlopen": _loaded_library,
    # Only an extension module is announced with its file.
    "import": lambda _module, path, *_: _loaded_library(path),
}
