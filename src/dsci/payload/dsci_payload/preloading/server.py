"""`server FOLDER DESCRIPTOR LIMITS` is the preloader. It imports, and then forks for each stand-in."""

from __future__ import annotations

import gc
import inspect
import json
import os
import select
import signal
import socket
import sys
import time
import traceback
import weakref
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from dsci_payload.preloading import fork, loaded, messages
from dsci_payload.preloading.conditions import Conditions, conditions_now
from dsci_payload.preloading.loaded import CannotShare, Loaded
from dsci_payload.preloading.recipe import learn_recipe, stored_recipe
from dsci_payload.testing import quick_exit  # noqa: F401

# Otherwise an import that hangs would keep every later command waiting.
_SECONDS_TO_IMPORT = 300
_SECONDS_BETWEEN_LOOKS = 5


def main(folder: str, descriptor: str, limits: str) -> None:
    # Now it is no descendant of the command that started it.
    if os.fork():
        os._exit(0)
    listener = socket.socket(fileno=int(descriptor))
    # This makes it the process that a connection's `peer` names.
    listener.listen()
    settings = json.loads(Path(folder, messages.SETTINGS).read_bytes())
    address = Path(folder, messages.SOCKET)
    own_address = address.stat()
    loaded.current = _load(settings, limits, listener)
    # A package may have made a temporary folder, which the first fork to exit would delete.
    for value in gc.get_objects():
        if type(value) is weakref.finalize:
            value.atexit = False
    # torch.library has inspect look up the file of every module, which is then remembered.
    with suppress(Exception):
        inspect.getmodule(sys._getframe())
    gc.freeze()
    os.chdir("/")
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    idle_seconds = settings["idle_seconds"] or float("inf")
    last_use = time.time()
    while time.time() - last_use < idle_seconds and _is_still(address, own_address):
        if not select.select([listener], [], [], min(idle_seconds, _SECONDS_BETWEEN_LOOKS))[0]:
            continue
        connection, _ = listener.accept()
        request, descriptors = _accepted_request(connection, loaded.current)
        if request and not os.fork():
            listener.close()
            fork.supervise(connection, request, descriptors)
            return fork.become(request, descriptors, loaded.current)
        last_use = time.time() if request else last_use
        connection.close()
        for received in descriptors:
            os.close(received)
    os._exit(0)


def _load(settings: dict[str, Any], limits: str, listener: socket.socket) -> Loaded:
    variables = dict(os.environ)
    gc.disable()
    import pytest  # noqa: F401

    conditions = conditions_now(settings["conftests"], sys.path)
    if not (recipe := stored_recipe(settings["recipe"], conditions)):
        if not (learner := os.fork()):
            listener.close()
            _learn(settings, conditions)
        os.waitpid(learner, 0)
        recipe = stored_recipe(settings["recipe"], conditions) or sys.exit(
            "The import of DeepSpeed crashed or hung."
        )
    signal.alarm(_SECONDS_TO_IMPORT)
    try:
        with fork.low_descriptors_kept_free():
            return Loaded(recipe, settings, limits)
    except CannotShare as step:
        # Imports cannot be undone, so a new process does those that came before.
        recipe._replace(steps=recipe.steps[: step.args[0]]).save(settings["recipe"])
        os.execve(
            sys.executable, [sys.executable, sys.path[0], "preloading.server", *sys.argv[1:]], variables
        )
    finally:
        signal.alarm(0)


def _learn(settings: dict[str, Any], conditions: Conditions) -> NoReturn:
    try:
        signal.alarm(_SECONDS_TO_IMPORT)
        learn_recipe(settings, conditions).save(settings["recipe"])
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(0)


def _is_still(address: Path, own: os.stat_result) -> bool:
    """Another preloader may have taken its place, or its workspace may be gone."""
    return address.exists() and os.path.samestat(address.stat(), own)


def _accepted_request(connection: socket.socket, imports: Loaded) -> tuple[dict[str, Any], list[int]]:
    """The request is empty unless a fork is to serve it."""
    if messages.peer(connection)[1] != os.getuid():
        return {}, []
    request, descriptors = messages.receive(connection)
    if request and (refusal := imports.objection(request)):
        with suppress(OSError):
            messages.send(connection, {"refusal": refusal})
        return {}, descriptors
    return request, descriptors


if __name__ == "__main__":
    main(*sys.argv[1:])
