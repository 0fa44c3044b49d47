"""A pytest plugin that keeps the tests to the run's own names in /dev/shm. See `dsci.host.shared_memory`."""

from __future__ import annotations

import multiprocessing
import os
import sys

_USUAL_FIRST_PORT = 29500


def pytest_configure() -> None:
    if prefix := os.environ.get("DSCI_SEMAPHORE_PREFIX"):
        # Every process that multiprocessing starts inherits this.
        multiprocessing.current_process()._config["semprefix"] = f"/{prefix}mp"  # type: ignore[attr-defined]


def pytest_collection_finish() -> None:
    choose_port = getattr(sys.modules.get("unit.common"), "get_master_port", None)
    first, *rest = getattr(choose_port, "__defaults__", None) or [None]
    # Changing the default also reaches the test files that have imported the function by name.
    if choose_port and first == _USUAL_FIRST_PORT:
        choose_port.__defaults__ = (_USUAL_FIRST_PORT + int(os.environ.get("DSCI_PORT_OFFSET", 0)), *rest)
