"""Starts the recording in a process. A `.pth` file calls `start` in every Python of a recorded phase."""

from __future__ import annotations

import ast
import hashlib
import inspect
import json
import marshal
import os
import sys
import threading
from contextlib import nullcontext, suppress
from functools import partial
from types import CodeType, ModuleType
from typing import Any, Callable

from dsci_payload.patches import find, patch
from dsci_payload.recording import audit, use
from dsci_payload.recording.acts import watch_acts
from dsci_payload.recording.lookups import watch_fields
from dsci_payload.recording.probes import add_probes

PACKAGE = "deepspeed"
_USUAL_VARIABLES = "DSCI_USUAL_VARIABLES"
with open("/proc/self/cmdline", "rb") as _command:
    _IS_FROM_MULTIPROCESSING = b"\0-c\0from multiprocessing." in _command.read()

# The project's modules that this process has imported, in the order in which they were done.
modules: dict[ModuleType, CodeType] = {}
# The functions and classes whose source was read, as TorchScript and Triton do.
quoted: dict[Any, str] = {}
after_import: list[Callable[[ModuleType], None]] = []


def start() -> None:
    # Python reads a virtualenv's .pth files more than once.
    if use.settings:
        return
    use.settings.update(json.loads(os.environ[use.SETTINGS_VARIABLE]))
    use.switch_to(os.environ.get(use.USER_VARIABLE, use.START_UP))
    _probe_imports("importlib.machinery:SourceFileLoader.exec_module")
    _probe_main_modules()
    _tell_children()
    _note_source_queries()
    sys.addaudithook(audit.on_event)


def probe_imports_of_pytest(config: Any) -> None:
    """pytest compiles test files, conftest.py and the helpers that ask for it with a loader of its own."""
    rewrite = partial(find("_pytest.assertion.rewrite:rewrite_asserts"), config=config)
    _probe_imports("_pytest.assertion.rewrite:AssertionRewritingHook.exec_module", rewrite)


def _probe_imports(row: str, rewrite: Callable[..., None] | None = None) -> None:
    """`row` names a loader's `exec_module`. `rewrite` is what that loader does to a module's syntax tree."""

    def exec_module(loader: Any, module: ModuleType) -> Any:
        path = getattr(module.__spec__, "origin", None) or loader.path
        if not (file := use.project_path(path)):
            return stock(loader, module)
        code = _probed_code(path, file, rewrite)
        is_start_up = module.__name__ == PACKAGE and _repeats_start_up()
        with use.charged_to(use.START_UP) if is_start_up else nullcontext(), use.importing(file):
            exec(code, vars(module))
        modules[module] = code
        watch_fields(module)
        for tell in after_import:
            tell(module)
        return None

    # warnings.warn skips the import system's frames by their file's name, and must skip this one too.
    exec_module.__code__ = exec_module.__code__.replace(co_filename="<dsci importlib._bootstrap>")
    stock = patch(row, exec_module)


def _probe_main_modules() -> None:
    """`python -m` asks for a module's code, and runs it itself."""

    def get_code(loader: Any, module_name: str) -> Any:
        file = use.project_path(loader.path)
        return _probed_code(loader.path, file, None) if file else stock(loader, module_name)

    stock = patch("importlib.machinery:SourceFileLoader.get_code", get_code)


def note_usual_variables() -> None:
    os.environ[_USUAL_VARIABLES] = _variables()


def _repeats_start_up() -> bool:
    """A forkserver or a spawned rank that has the start-up's variables imports the package as that did."""
    return _IS_FROM_MULTIPROCESSING and os.environ.get(_USUAL_VARIABLES) == _variables()


def _variables() -> str:
    own = ("DSCI_", "PYTEST_CURRENT_TEST", "PYTORCH_NVML_BASED_CUDA_CHECK")
    variables = sorted(item for item in os.environ.items() if not item[0].startswith(own))
    return hashlib.sha256(ascii(variables).encode()).hexdigest()


def _probed_code(path: str, file: str, rewrite: Callable[..., None] | None) -> CodeType:
    """Kept apart from `__pycache__`, where a later run would find it."""
    with open(path, "rb") as stream:
        source = stream.read()
    is_for_snapshot = "snapshot" in use.settings
    variant = f"{path} {is_for_snapshot} {bool(rewrite)} {sys.flags.optimize}"
    key = hashlib.sha256(os.fsencode(variant) + source).hexdigest()
    cached = os.path.join(use.settings["bytecode"], key)
    with suppress(FileNotFoundError), open(cached, "rb") as stored:
        code: CodeType = marshal.loads(stored.read())
        return code
    tree = ast.parse(source, path)
    if is_for_snapshot:
        watch_acts(tree)
    add_probes(tree, file)
    if rewrite:
        rewrite(tree, source, path)
    code = compile(tree, path, "exec", dont_inherit=True)
    unfinished = f"{cached}.{os.getpid()}.{threading.get_ident()}"
    with suppress(FileNotFoundError):
        with open(unfinished, "wb") as new:
            new.write(marshal.dumps(code))
        os.replace(unfinished, cached)
    return code


class _SwitchWhenUnpickled:
    def __reduce__(self) -> tuple[Any, ...]:
        return use.switch_to, (use.current_user(),)


def _tell_children() -> None:
    """A forkserver's child has the variables of the server, which an earlier test may have started."""
    stock: Any = patch(
        "multiprocessing.spawn:get_preparation_data",
        lambda name: {**stock(name), "dsci_user": _SwitchWhenUnpickled()},
    )


def _note_source_queries() -> None:
    """A test may assert on a function's text, and a compiler may translate it. Neither runs its probes."""

    def getsourcelines(subject: Any) -> Any:
        answer = stock(subject)
        path = inspect.getsourcefile(inspect.unwrap(subject)) or ""
        if use.project_path(path):
            audit.note_read(path)
            quoted[inspect.unwrap(subject)] = "".join(answer[0])
        return answer

    stock = patch("inspect:getsourcelines", getsourcelines)
