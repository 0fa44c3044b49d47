"""Ending every process that carries a tag in its environment.

Run as a program, it waits for its standard input to close. That happens however its parent dies, so
even SIGKILL leaves no compiler or test behind.
"""

import os
import sys
import time
from collections.abc import Iterable
from contextlib import suppress

import psutil

GRACE_SECONDS = 2.0


def tagged(tag: str, value: str | None = None) -> list[psutil.Process]:
    """The tag survives `setsid` and the death of a parent, which a process group and a tree do not."""
    found = []
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            carried = process.environ().get(tag)
            if carried is not None and value in (None, carried) and pid != os.getpid():
                found.append(process)
    return found


def end(processes: Iterable[psutil.Process], grace: float) -> None:
    """End processes and their descendants: SIGTERM, then SIGKILL after `grace` seconds."""
    doomed = set(processes)
    for process in list(doomed):
        with suppress(psutil.Error):
            doomed.update(process.children(recursive=True))
    for signal_process, patience in ((psutil.Process.terminate, grace), (psutil.Process.kill, 1.0)):
        for process in doomed:
            with suppress(psutil.Error):
                signal_process(process)
        deadline = time.monotonic() + patience
        while (doomed := set(filter(_alive, doomed))) and time.monotonic() < deadline:
            time.sleep(0.02)


def end_tagged(tag: str, value: str | None = None) -> None:
    # A dying process may start another, so look again until there is none.
    for _ in range(5):
        if not (found := tagged(tag, value)):
            return
        end(found, grace=0)


def _alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


if __name__ == "__main__":
    sys.stdin.buffer.read()
    end_tagged(sys.argv[1])
