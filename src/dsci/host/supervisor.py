"""Starting commands and threads so that they can always be ended, with all that they started."""

import itertools
import os
import secrets
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from dsci.host import watchdog

_LONGEST_LINE = 1 << 20
# Runs its arguments if its input closes without a line. That happens however the parent dies.
_UNLESS_DISMISSED = ("/bin/sh", "-c", 'read -r line || exec "$@"', "dsci-watchdog")


@dataclass(frozen=True)
class ProcessResult:
    # Negative for a signal.
    status: int
    timed_out: bool = False
    cpu_seconds: float = 0.0
    peak_mib: int = 0

    def __str__(self) -> str:
        if self.timed_out:
            return "ran past its deadline"
        if self.status < 0:
            return f"was killed by signal {-self.status} ({signal.strsignal(-self.status)})"
        return f"exited with status {self.status}"


class Supervisor:
    def __init__(self, locks: Sequence[int] = ()) -> None:
        """The watchdog keeps these open files, and so their locks, until all commands have ended."""
        self._tag = f"DSCI_TAG_{secrets.token_hex(6)}"
        self._numbers = itertools.count()
        self._watchdog = subprocess.Popen(
            [*_UNLESS_DISMISSED, sys.executable, "-m", watchdog.__name__, self._tag],
            cwd="/",
            pass_fds=locks,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def close(self) -> None:
        watchdog.end_tagged(self._tag)
        self._watchdog.communicate(b"dismissed\n")

    def run(
        self,
        command: Sequence[str],
        *,
        cwd: Path,
        env: Mapping[str, str],
        on_line: Callable[[str], None],
        timeout: float | None = None,
        stop: threading.Event | None = None,
    ) -> ProcessResult:
        """Run a command to its end, its deadline, or until `stop` is set. Safe to call from threads."""
        number = str(next(self._numbers))
        try:
            process = subprocess.Popen(
                command,
                cwd=cwd,
                env={**env, self._tag: number},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        except (FileNotFoundError, PermissionError) as error:
            on_line(f"Cannot start {command[0]}: {error.strerror}")
            return ProcessResult(127)
        assert process.stdout
        output = _Lines(process.stdout.fileno(), on_line)
        deadline = time.monotonic() + (timeout or float("inf"))
        with process:
            try:
                while time.monotonic() < deadline and not (stop and stop.is_set()):
                    output.pump(wait=0.1)
                    pid, status, usage = os.wait4(process.pid, os.WNOHANG)
                    if pid:
                        process.returncode = os.waitstatus_to_exitcode(status)
                        cpu_seconds = usage.ru_utime + usage.ru_stime
                        return ProcessResult(process.returncode, False, cpu_seconds, usage.ru_maxrss // 1024)
                return ProcessResult(-signal.SIGTERM, timed_out=time.monotonic() >= deadline)
            finally:
                self._end_tree(process, number)
                output.drain()

    def attach(
        self, command: Sequence[str], cwd: Path, env: Mapping[str, str], stop: threading.Event | None
    ) -> ProcessResult:
        """Run a command on this process's own input and output. Ctrl-C is then the command's to answer."""
        number = str(next(self._numbers))
        on_interrupt = signal.signal(signal.SIGINT, lambda *_: None)
        try:
            with subprocess.Popen(command, cwd=cwd, env={**env, self._tag: number}) as process:
                try:
                    while process.poll() is None and not (stop and stop.is_set()):
                        time.sleep(0.02)
                finally:
                    self._end_tree(process, number)
        finally:
            signal.signal(signal.SIGINT, on_interrupt)
        return ProcessResult(process.returncode)

    def _end_tree(self, process: "subprocess.Popen[bytes]", number: str) -> None:
        found = watchdog.tagged(self._tag, number)
        if process.returncode is None:
            with suppress(psutil.Error):
                found.append(psutil.Process(process.pid))
        watchdog.end(found, watchdog.GRACE_SECONDS)
        # The group also holds children that cleared their environment.
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        if found:
            watchdog.end_tagged(self._tag, number)


class _Lines:
    """A pipe read without blocking: a process that outlives the command may hold it open."""

    def __init__(self, descriptor: int, on_line: Callable[[str], None]) -> None:
        self._descriptor = descriptor
        self._on_line = on_line
        self._pending = b""
        self._closed = False

    def pump(self, wait: float) -> bool:
        if self._closed:
            time.sleep(min(wait, 0.002))
            return False
        if not select.select([self._descriptor], [], [], wait)[0]:
            return False
        block = os.read(self._descriptor, 1 << 16)
        self._closed = not block
        *lines, self._pending = (self._pending + block).split(b"\n")
        if self._pending and (self._closed or len(self._pending) > _LONGEST_LINE):
            lines.append(self._pending)
            self._pending = b""
        for line in lines:
            self._on_line(line.decode(errors="replace"))
        return not self._closed

    def drain(self) -> None:
        deadline = time.monotonic() + 1
        while self.pump(wait=0.05) and time.monotonic() < deadline:
            pass


@contextmanager
def in_background(work: Callable[[threading.Event], None]) -> Iterator[None]:
    """Run `work` in a thread. When the block ends, set the event that it got, and wait for it."""
    done = threading.Event()
    thread = threading.Thread(target=work, args=(done,), daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
