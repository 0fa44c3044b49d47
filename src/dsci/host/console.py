"""The terminal: lines that stay, and below them one that shows the progress of the current step."""

import os
import re
import secrets
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from dsci.host.actions import in_actions, in_ci

if TYPE_CHECKING:
    from dsci.host.progress_line import ProgressLine

_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_progress_lines: list["ProgressLine"] = []


def without_colour(text: str) -> str:
    return _COLOUR.sub("", text)


def takes_colour() -> bool:
    return not os.environ.get("NO_COLOR") and (sys.stdout.isatty() or bool(os.environ.get("FORCE_COLOR")))


def coloured(text: str, code: str) -> str:
    return f"\033[{code}m{text}\033[0m" if code and takes_colour() else text


def show(text: str, end: str = "\n") -> None:
    try:
        for line in _progress_lines:
            line.print_above(text + end)
            return
        print(text, end=end, flush=True)
    except BrokenPipeError:
        # A reader that went away, such as `head`, is no reason to lose the run or its exit status.
        nowhere = os.open(os.devnull, os.O_WRONLY)
        for descriptor in (2, 1) if os.path.sameopenfile(1, 2) else (1,):
            os.dup2(nowhere, descriptor)


@contextmanager
def group(title: str) -> Iterator[None]:
    """Heads a step's streamed output."""
    if not in_actions():
        show("\n" + coloured(f"==> {title}", "1"))
        yield
        return
    # What a test prints must not be taken for a workflow command.
    token = secrets.token_hex(16)
    show(f"::group::{title}\n::stop-commands::{token}")
    try:
        yield
    finally:
        show(f"::{token}::\n::endgroup::")


@contextmanager
def progress(title: str) -> Iterator[None]:
    """On a terminal, show this title and the time so far until the block ends."""
    if sys.stdout.isatty() and os.environ.get("TERM") != "dumb" and not in_ci():
        from dsci.host.progress_line import ProgressLine

        _progress_lines.append(ProgressLine(title))
    try:
        yield
    finally:
        end_progress()


@contextmanager
def announced_when_slow(title: str, seconds: float, unless: Callable[[], object]) -> Iterator[None]:
    """A pipe has no progress line, and a long silence looks like a hang."""

    def announce() -> None:
        with suppress(OSError):
            if not (_progress_lines or unless()):
                os.write(2, f"...   {title}\n".encode(errors="replace"))

    timer = threading.Timer(seconds, announce)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def count(done: int, total: int, remark: str = "", share_done: float | None = None) -> None:
    """`share_done` says how much of the work that is, if the items differ in size."""
    for line in _progress_lines:
        line.count(done, total, remark, done / max(total, 1) if share_done is None else share_done)


def end_progress() -> None:
    """Also for a prompt, which needs the last line to itself."""
    while _progress_lines:
        _progress_lines.pop().close()
