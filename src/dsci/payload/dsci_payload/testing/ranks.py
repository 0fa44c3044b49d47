"""Makes each process that a test starts report its rank, its exception and, when asked, its stack.

A pool passes on only one rank's exception, as text, and none at all while another rank is still waiting.
"""

from __future__ import annotations

import faulthandler
import os
import signal
import traceback
from typing import Any, Callable, NamedTuple

from dsci_payload.own_paths import OwnPaths
from dsci_payload.patches import find, patch
from dsci_payload.testing.debugger import show_own_files, take_over_breakpoints
from dsci_payload.testing.events import write_event

STACK_SIGNAL = signal.SIGRTMAX - 1
_LONGEST_TEXT = 6000


class Reporter(NamedTuple):
    events: str
    # The folder with a file for each process's stack.
    stacks: str
    # The pytest process that runs the test, or forks it.
    worker: int
    # The file from which a debugger reads what the user types.
    keyboard: str
    own_paths: OwnPaths | None

    def offer_debugger(self) -> None:
        show_own_files(self.own_paths)
        take_over_breakpoints(self.write, self.keyboard, self.stacks)

    def write(self, event: str, **facts: Any) -> None:
        write_event(self.events, event, worker=self.worker, pid=os.getpid(), **facts)

    def offer_stack(self) -> int:
        """faulthandler answers the signal even while the process is blocked in native code."""
        descriptor = os.open(
            os.path.join(self.stacks, str(os.getpid())), os.O_WRONLY | os.O_CREAT | os.O_TRUNC
        )
        faulthandler.register(STACK_SIGNAL, descriptor, all_threads=True)
        return descriptor


def report_child_processes(reporter: Reporter) -> None:
    def start(child: Any) -> None:
        function = find("multiprocessing.process:BaseProcess._target", on=child)
        if function and not isinstance(function, _Target):
            patch("multiprocessing.process:BaseProcess._target", _Target(function, reporter), on=child)
        stock_start(child)

    stock_start = patch("multiprocessing.process:BaseProcess.start", start)


class _Target:
    """Runs in the child, in place of its function."""

    def __init__(self, function: Callable[..., Any], reporter: Reporter) -> None:
        self._function = function
        self._reporter = reporter

    def __call__(self, *arguments: Any, **keywords: Any) -> None:
        self._reporter.write("child")
        self._reporter.offer_debugger()
        self._report_rank(self._reporter.offer_stack())
        if self._function is find("multiprocessing.pool:worker"):
            self._report_failed_tasks()
        try:
            self._function(*arguments, **keywords)
        except BaseException as error:
            if not (isinstance(error, SystemExit) and not error.code):
                self._report_error(error)
            raise
        finally:
            self._reporter.write("child_done")

    def _report_rank(self, stack_file: int) -> None:
        """A pool's process learns its rank only from its task, and /proc shows no later variable."""

        def putenv(name: Any, value: Any) -> None:
            if name == b"RANK":
                self._reporter.write("rank", rank=os.fsdecode(value))
                faulthandler.enable(stack_file)
            stock_putenv(name, value)

        # A forked child has its parent's replacement already.
        if os.putenv.__module__ != __name__:
            stock_putenv = patch("os:putenv", putenv)

    def _report_failed_tasks(self) -> None:
        def wrap(error: BaseException, frames: Any) -> Any:
            self._report_error(error)
            return stock_wrapper(error, frames)

        stock_wrapper = patch("multiprocessing.pool:ExceptionWithTraceback", wrap)

    def _report_error(self, error: BaseException) -> None:
        world_size = os.environ.get("WORLD_SIZE", "")
        count = int(world_size) if world_size.isdecimal() else 0
        self._reporter.write("raised", count=count, **describe_error(error))


def describe_error(error: BaseException) -> dict[str, Any]:
    frames = traceback.extract_tb(error.__traceback__)
    text = "".join(traceback.format_exception(type(error), error, error.__traceback__))
    detail = str(error).strip()
    # pytest does not rewrite the assertions of a module that a rank imports.
    if not detail and isinstance(error, AssertionError):
        detail = frames[-1].line or ""
    return {
        "message": f"{type(error).__name__}: {detail}"[:_LONGEST_TEXT].rstrip(": "),
        "text": text[-_LONGEST_TEXT:],
        "frames": [
            {
                "file": os.path.abspath(frame.filename),
                "line": frame.lineno or 0,
                "function": frame.name,
                "code": frame.line or "",
            }
            for frame in frames
        ],
    }
