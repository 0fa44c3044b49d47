"""A pytest plugin that keeps the tests to the run's own names in /dev/shm. See `dsci.host.shared_memory`."""

from __future__ import annotations

import multiprocessing
import os
import sys

from dsci_payload.patches import find, patch, report_missing

_USUAL_FIRST_PORT = 29500


def pytest_configure() -> None:
    if not (prefix := os.environ.get("DSCI_SEMAPHORE_PREFIX")):
        return
    # Every process that multiprocessing starts inherits these.
    settings = find("multiprocessing.process:BaseProcess._config", on=multiprocessing.current_process())
    if "semprefix" in (settings or ()):
        settings["semprefix"] = f"/{prefix}mp"
    else:
        report_missing("multiprocessing.process:BaseProcess._config")


def pytest_collection_finish() -> None:
    if "unit.common" not in sys.modules:
        return
    # Changing the default also reaches the test files that have imported the function by name.
    name = "unit.common:get_master_port.__defaults__"
    first, *rest = find(name) or [None]
    if first == _USUAL_FIRST_PORT:
        patch(name, (first + int(os.environ.get("DSCI_PORT_OFFSET", 0)), *rest))
    else:
        report_missing(name)
