"""Making a fork of the preloader into the Python that a stand-in asked for."""

from __future__ import annotations

import ctypes
import fcntl
import gc
import importlib
import os
import runpy
import signal
import socket
import sys
import threading
from contextlib import contextmanager, suppress
from types import ModuleType
from typing import Any, Iterator, Sequence

from dsci_payload.preloading import messages
from dsci_payload.preloading.loaded import Loaded
from dsci_payload.preloading.start import ROOM_FOR_TAGS, TAG
from dsci_payload.testing.for_ranks import seed_afresh


@contextmanager
def low_descriptors_kept_free() -> Iterator[None]:
    """A fork needs their numbers, so the files that an import keeps open must get higher ones."""
    placeholders = [os.dup(0) for _ in range(messages.MOST_DESCRIPTORS)]
    try:
        yield
    finally:
        for descriptor in placeholders:
            os.close(descriptor)


def supervise(connection: socket.socket, request: dict[str, Any], descriptors: list[int]) -> None:
    """Returns only in a new child. This process stays, to tell the stand-in how the child has ended."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    child = os.fork()
    # Both do this, so that the group exists whichever goes first.
    with suppress(OSError):
        os.setpgid(child, request["group"])
    if not child:
        connection.close()
        return

    def end_with_the_stand_in() -> None:
        with suppress(OSError):
            messages.send(connection, {"pid": child})
            messages.receive(connection)
        os.kill(child, signal.SIGKILL)

    try:
        for descriptor in descriptors:
            os.close(descriptor)
        threading.Thread(target=end_with_the_stand_in, daemon=True).start()
        # Left unreaped, so that no other process can get its number yet.
        os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
        if not request["group"]:
            # Those that have cleared their variables, and so their tag.
            os.killpg(child, signal.SIGKILL)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        messages.send(connection, {"status": status})
    finally:
        os._exit(0)


def become(request: dict[str, Any], descriptors: list[int], imports: Loaded) -> None:
    _take_variables({**request["variables"], **imports.set_by_packages})
    _take_descriptors(descriptors, request["descriptors"])
    os.chdir(request["folder"])
    importlib.invalidate_caches()
    seed_afresh()
    gc.enable()
    _run(request["arguments"])


def _run(arguments: Sequence[str]) -> None:
    """Flags before `-c` only repeat Python's variables, which the preloader has too."""
    if arguments[0].startswith("-"):
        code, *rest = arguments[arguments.index("-c") + 1 :]
        sys.argv, sys.path[0] = ["-c", *rest], ""
        main = sys.modules["__main__"] = ModuleType("__main__")
        exec(code, vars(main))
    else:
        payload, script, *rest = arguments
        sys.argv = [payload, *rest]
        runpy.run_module(f"dsci_payload.{script}", run_name="__main__")


def _take_variables(variables: dict[str, str]) -> None:
    getenv = ctypes.CDLL(None).getenv
    getenv.restype = ctypes.c_void_p
    room, size = getenv(ROOM_FOR_TAGS.encode()), len(os.environ[ROOM_FOR_TAGS])
    os.environ.clear()
    os.environ.update(variables)
    tags = "".join(f"\0{name}={value}" for name, value in variables.items() if name.startswith(TAG))
    ctypes.memmove(room, tags.encode().ljust(size, b"\0"), size)


def _take_descriptors(received: list[int], numbers: list[int]) -> None:
    out_of_the_way = [fcntl.fcntl(one, fcntl.F_DUPFD, messages.MOST_DESCRIPTORS) for one in received]
    for descriptor in received:
        os.close(descriptor)
    for descriptor, number in zip(out_of_the_way, numbers):
        os.dup2(descriptor, number)
        os.close(descriptor)
