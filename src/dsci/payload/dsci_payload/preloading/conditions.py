"""What the packages' imports depend on, besides the project."""

from __future__ import annotations

import hashlib
import os
import re
import sys
from pathlib import Path
from typing import Iterable, NamedTuple

from dsci_payload.preloading.watcher import PACKAGE

# These differ from command to command, or from terminal to terminal, and no import depends on them.
READ_BY_NO_IMPORT = re.compile(
    r"DSCI_.*|PYTEST_(CURRENT_TEST|VERSION|XDIST_.*)|TORCH_EXTENSIONS_DIR|MAX_JOBS|DS_UNITTEST_TIMEOUT"
    r"|_|PWD|OLDPWD|SHLVL|COLUMNS|LINES|WINDOWID|TMUX_PANE|SSH_.*|(TERM|ITERM|XDG)_SESSION_ID|VSCODE_.*"
    r"|PS[0-4]|PROMPT_COMMAND|VIRTUAL_ENV_PROMPT|GIT_(EXEC_PATH|PREFIX)"
)


class Conditions(NamedTuple):
    """Digests, as a variable may be a secret."""

    conftests: str
    packages: str
    variables: str


def conditions_now(conftests: Iterable[str], search_path: Iterable[str]) -> Conditions:
    return Conditions(
        _digest([Path(file).read_bytes() for file in conftests if os.path.isfile(file)]),
        _digest([_listing(folder) for folder in search_path]),
        _digest(sorted(item for item in os.environ.items() if not READ_BY_NO_IMPORT.fullmatch(item[0]))),
    )


def stamps_of_modules(names: Iterable[str]) -> dict[str, str]:
    """By file."""
    modules = (sys.modules.get(name) for name in list(names))
    # Unlike isinstance and getattr, these run no code of a lazy module.
    files = (vars(one).get("__file__") for one in modules if issubclass(type(one), type(sys)))
    return {file: stamp(file) for file in files if type(file) is str}


def first_changed(stamps: dict[str, str]) -> str:
    return next((file for file, before in stamps.items() if stamp(file) != before), "")


def stamp(file: str) -> str:
    try:
        facts = os.stat(file)
    except OSError:
        return ""
    return f"{facts.st_ino} {facts.st_size} {facts.st_mtime_ns}"


def _listing(folder: str) -> list[str]:
    """DeepSpeed itself is installed again for each commit."""
    names = os.listdir(folder) if os.path.isdir(folder) else []
    return sorted(name for name in names if not name.startswith((f"{PACKAGE}-", "__pycache__", "dsci_")))


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()
