"""Ending every process that carries a tag in its environment.

It runs as a program if the job's own process dies, so even SIGKILL leaves no compiler or test behind.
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
    # This runs after every command, and parsing each environment would cost more than a quick one.
    entry = f"\0{tag}=".encode() if value is None else f"\0{tag}={value}\0".encode()
    found = []
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError), open(f"/proc/{pid}/environ", "rb", buffering=0) as environment:
            if entry in b"\0" + environment.read() and pid != os.getpid():
                found.append(psutil.Process(pid))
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
    end_tagged(sys.argv[1])
