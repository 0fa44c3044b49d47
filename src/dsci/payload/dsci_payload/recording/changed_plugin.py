"""The pytest plugin of `--changed`. It is told what to leave out, so that a new test always runs."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import pytest


def pytest_addoption(parser: Any) -> None:
    parser.addoption("--dsci-changed", help="deepspeed-ci's JSON file of the tests to leave out")


# After markers, -k and pytest-randomly, and after the tests are split into shards.
@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: Any, items: list[Any]) -> None:
    request = json.loads(Path(config.getoption("dsci_changed")).read_bytes())
    left_out = set(request["left_out"])
    places = {name: place for place, name in enumerate(request["order"])}
    kept = [item for item in items if item.nodeid not in left_out]
    kept.sort(key=lambda item: places.get(item.nodeid, request["place_of_new_tests"] - 0.5))
    worker = getattr(config, "workerinput", {})
    # A second try collects fewer tests, and must not replace the count.
    if worker.get("workerid", "gw0") == "gw0" and not Path(request["count"]).exists():
        Path(request["count"]).write_text(str(len(items) - len(kept)))
    # xdist gives each worker one stretch of the list, and each should start with the closest tests.
    workers = worker.get("workercount", 1)
    items[:] = [item for first in range(workers) for item in kept[first::workers]]
