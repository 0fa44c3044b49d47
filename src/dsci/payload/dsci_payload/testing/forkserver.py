"""Gives the tests a forkserver with `preload` in it. Runs in pytest's process, after collection."""

from __future__ import annotations

import multiprocessing
import os
import sys
import tempfile
from multiprocessing import forkserver
from pathlib import Path
from typing import Any, Callable, Sequence

from dsci_payload.patches import find, patch
from dsci_payload.recording.use import USER_VARIABLE

_TEST_NAME = "PYTEST_CURRENT_TEST"


def preload_forkserver(shared: bool, refusal: str) -> None:
    """The server makes the file `refusal` if it finds that the imports start CUDA."""
    deepspeed = sys.modules.get("deepspeed")
    if not (deepspeed and deepspeed.__file__ and "torch" in sys.modules):
        return
    # Without it, the server could not give each rank a seed of its own.
    if not find("multiprocessing.spawn:_main"):
        return
    os.environ["DSCI_PRELOAD_PATH"] = str(Path(deepspeed.__file__).parents[1])
    os.environ["DSCI_PRELOAD_REFUSAL"] = refusal
    multiprocessing.set_forkserver_preload(["dsci_payload.testing.preload"])
    if shared and (connect_to_own := find("multiprocessing.forkserver:connect_to_new_process")):
        patch("multiprocessing.forkserver:connect_to_new_process", _SharedServer(connect_to_own).connect)


class _SharedServer(forkserver.ForkServer):
    """Under --forked each test would start a server of its own, which ends with the test."""

    def __init__(self, connect_to_own: Callable[[Sequence[int]], Any]) -> None:
        super().__init__()
        self._connect_to_own = connect_to_own
        self._variables = _variables()
        self._suits: dict[int, bool] = {}
        self.set_forkserver_preload(["dsci_payload.testing.preload"])
        os.environ["DSCI_PRELOAD_SHARED"] = "1"
        super().ensure_running()
        del os.environ["DSCI_PRELOAD_SHARED"]
        # At exit, recent Pythons wait for their tracker, and so for any rank that a crashed test left.
        patch("multiprocessing.resource_tracker:_resource_tracker._pid", None)

    def ensure_running(self) -> None:
        """Do nothing: only the server's parent could check on it, and a forked test is its sibling."""

    def connect(self, descriptors: Sequence[int]) -> Any:
        # A server has the variables of the moment when a test first needs one, and imports read them.
        if self._suits.setdefault(os.getpid(), _variables() == self._variables):
            with tempfile.TemporaryFile(buffering=0) as test_name:
                test_name.write(os.fsencode(os.environ.get(_TEST_NAME, "")))
                try:
                    # What a rank prints belongs to this test.
                    return self.connect_to_new_process([*descriptors, 1, 2, test_name.fileno()])
                except ConnectionRefusedError:
                    self._suits[os.getpid()] = False
        return self._connect_to_own(descriptors)


def _variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in (_TEST_NAME, USER_VARIABLE)}
