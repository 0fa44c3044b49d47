"""`breakpoint()` in any process of a test: a worker, a fork or a rank. None of them has the terminal.

The debugger speaks through the events, and reads the input of deepspeed-ci itself.
"""

from __future__ import annotations

import fcntl
import os
import pdb
import sys
from typing import Any, Callable

from dsci_payload.own_paths import OwnPaths
from dsci_payload.patches import patch


def take_over_breakpoints(write: Callable[..., None], keyboard: str, folder: str) -> None:
    def stop(*_: Any, **__: Any) -> None:
        _Debugger(_Terminal(write, keyboard), os.path.join(folder, "prompt")).set_trace(sys._getframe(1))

    if not os.environ.get("PYTHONBREAKPOINT"):
        sys.breakpointhook = stop
    patch("pdb:set_trace", stop)


def show_own_files(paths: OwnPaths | None) -> None:
    """pdb then names the checkout's files, and takes those names for its breakpoints."""
    if paths:
        stock: Any = patch("bdb:Bdb.canonic", lambda debugger, name: paths.of_file(stock(debugger, name)))


class _Terminal:
    def __init__(self, write: Callable[..., None], keyboard: str) -> None:
        self.report = write
        self._keyboard = keyboard
        self._typed: Any = None

    def write(self, text: str) -> None:
        self.report("debugger", text=text)

    def flush(self) -> None:
        pass

    def readline(self) -> str:
        # Unbuffered, because the next line may be for another rank.
        self._typed = self._typed or open(self._keyboard, "rb", buffering=0)  # noqa: SIM115
        return str(self._typed.readline().decode(errors="replace"))


class _Debugger(pdb.Pdb):
    def __init__(self, terminal: Any, lock: str) -> None:
        super().__init__(stdin=terminal, stdout=terminal, nosigint=True)
        self._terminal = terminal
        self._lock = lock
        if "RANK" in os.environ:
            self.prompt = f"(Pdb, rank {os.environ['RANK']}) "

    def interaction(self, *arguments: Any) -> None:
        """Processes that stop at the same time take turns."""
        with open(self._lock, "a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            super().interaction(*arguments)

    def do_quit(self, argument: str) -> Any:
        self._terminal.report("quit")
        self.set_quit()
        return True

    do_q = do_exit = do_quit  # type: ignore[assignment]
