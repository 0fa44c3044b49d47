"""The pytest plugin that keeps `--forked` working after an import has started CUDA.

No fork of that pytest can use CUDA, in any test file. A test that fails for just that reason runs unforked.
Distributed tests are not affected, as their ranks come from a forkserver.
"""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Any, Iterator

import pytest

from dsci_payload.patches import find
from dsci_payload.testing.events import write_event

_REFUSAL = "Cannot re-initialize CUDA in forked subprocess"


def pytest_configure(config: Any) -> None:
    # Of two hooks that want to be first, the later one is. So this one comes before pytest-forked's.
    config.pluginmanager.register(_Fallback(json.loads(Path(config.getoption("dsci_request")).read_bytes())))


class _Fallback:
    def __init__(self, request: dict[str, Any]) -> None:
        self._events = request["events"]
        # Merely asking whether there is a GPU spoils the forks too, and torch does not show that.
        self._starter = "the tests"

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: Any) -> Iterator[None]:
        had_started = _torch_has_started_cuda()
        yield
        if not had_started and _torch_has_started_cuda():
            self._starter = collector.nodeid

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: Any) -> bool | None:
        if getattr(getattr(item, "cls", None), "is_dist_test", False):
            return None
        run_forked, run_here = find("pytest_forked:forked_run_report"), find("_pytest.runner:runtestprotocol")
        if not (run_forked and run_here):
            return None
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        reports = run_forked(item)
        if any(report.failed and _REFUSAL in report.longreprtext for report in reports):
            note = f"Importing {self._starter} starts CUDA, so the tests that then need it were not forked."
            write_event(self._events, "note", message=note)
            # Without a next test, all its fixtures end with it, as they would in a fork.
            reports = run_here(item, log=False, nextitem=None)
        for report in reports:
            item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True


def _torch_has_started_cuda() -> bool:
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    return bool(cuda and cuda.is_initialized())
