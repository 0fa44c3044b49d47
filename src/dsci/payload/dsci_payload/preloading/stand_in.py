"""`stand_in FOLDER ROLE ARGUMENTS` acts like `python ARGUMENTS`, while a fork of the preloader does the work.

The fork gets this process's open files, variables and signals, and this process ends as the fork does. If the
preloader cannot serve, this process becomes that Python itself. The ROLE `pytest` may start a new preloader.
"""

from __future__ import annotations

import os
import resource
import signal
import socket
import sys
from contextlib import suppress
from typing import Any, NoReturn

from dsci_payload.preloading import messages
from dsci_payload.testing.events import write_event

# Less than the time that pytest has to start, so that it can still start cold.
_SECONDS_TO_WAIT = 100
_PASSED_ON = (signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)


def main(folder: str, role: str, *arguments: str) -> NoReturn:
    events = os.environ.get("DSCI_EVENTS", os.devnull)
    request: dict[str, Any] = {
        "arguments": arguments,
        "variables": dict(os.environ),
        "folder": os.getcwd(),
        "descriptors": _inherited_descriptors(),
        "limits": _limits(),
        # A worker or a rank joins its pytest's process group.
        "group": 0 if role == "pytest" else os.getpgrp(),
    }
    connection, answer = _ask(folder, request)
    if role == "pytest" and "pid" not in answer:
        write_event(events, "preloading", message=answer.get("refusal", ""))
        _start_preloader(folder, request["limits"])
        connection, answer = _ask(folder, request)
    if not (connection and "pid" in answer):
        reason = answer.get("refusal", f"the preloader gave no answer; see {folder}/{messages.LOG}")
        write_event(events, "cold" if role == "pytest" else "cold_child", message=reason)
        os.execv(sys.executable, [sys.executable, *arguments])
    _pass_signals_on(answer["pid"], leads_group=role == "pytest")
    write_event(events, "stand_in", pid=os.getpid(), worker=answer["pid"])
    _end_with(messages.receive(connection)[0].get("status", -signal.SIGKILL))


def _ask(folder: str, request: dict[str, Any]) -> tuple[socket.socket | None, dict[str, Any]]:
    """Waits for a preloader that is still importing."""
    try:
        connection = messages.connect(folder)
        connection.settimeout(_SECONDS_TO_WAIT)
        messages.send(connection, request, request["descriptors"])
        answer = messages.receive(connection)[0]
    except OSError:
        return None, {}
    connection.settimeout(None)
    return connection, answer


def _inherited_descriptors() -> list[int]:
    # The listing has its own descriptor too, which is closed by now.
    numbers = os.listdir("/proc/self/fd")
    return [int(number) for number in numbers if os.path.lexists(f"/proc/self/fd/{number}")]


def _limits() -> str:
    """What a process inherits besides its files and variables. A fork has the preloader's instead."""
    mask = os.umask(0)
    os.umask(mask)
    kinds = [kind for name, kind in sorted(vars(resource).items()) if name.startswith("RLIMIT_")]
    facts = [mask, os.getgroups(), os.nice(0), os.sched_getaffinity(0), *map(resource.getrlimit, kinds)]
    for namespace in ("net", "pid", "mnt"):
        with suppress(FileNotFoundError):
            facts.append(os.readlink(f"/proc/self/ns/{namespace}"))
    with suppress(FileNotFoundError), open("/proc/self/cgroup") as groups:
        facts.append(groups.read())
    return repr(facts)


def _start_preloader(folder: str, limits: str) -> None:
    # Imported late, as most commands find one running.
    from dsci_payload.preloading.start import start_preloader

    with suppress(OSError):
        start_preloader(folder, limits)


def _pass_signals_on(pid: int, leads_group: bool) -> None:
    def pass_on(number: int, _: object) -> None:
        with suppress(ProcessLookupError):
            os.kill(pid, number)

    def pass_on_from_terminal(number: int, _: object) -> None:
        with suppress(ProcessLookupError):
            os.killpg(pid, signal.SIGSTOP if number == signal.SIGTSTP else number)
        if number == signal.SIGTSTP:
            os.kill(os.getpid(), signal.SIGSTOP)

    for number in (*_PASSED_ON, signal.SIGINT):
        signal.signal(number, pass_on)
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP, signal.SIGCONT) if leads_group else ():
        signal.signal(number, pass_on_from_terminal)


def _end_with(status: int) -> NoReturn:
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    os._exit(status)


if __name__ == "__main__":
    main(*sys.argv[1:])
