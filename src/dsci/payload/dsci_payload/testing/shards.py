"""The pytest plugin of `--shard`."""

from __future__ import annotations

import hashlib
import json
import statistics
from pathlib import Path
from typing import Any

import pytest

from dsci_payload.split import split
from dsci_payload.testing.events import write_event


# After markers and -k, but before a plugin that is loaded later, such as that of --changed, leaves tests out.
# Every shard must split the same list, and each may leave out other tests.
@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: Any, items: list[Any]) -> None:
    request = json.loads(Path(config.getoption("dsci_request")).read_bytes())
    if not request["shard"]:
        return
    index, count = request["shard"]
    known = request["durations"]
    usual = statistics.median(known.values()) if known else 1.0
    shares = split({item.nodeid: known.get(item.nodeid, usual) for item in items}, count)
    digest = hashlib.sha256(json.dumps(shares).encode()).hexdigest()[:16]
    files = {str(Path(str(config.rootdir)) / item.nodeid.partition("::")[0]) for item in items}
    write_event(request["events"], "split", message=digest, files=sorted(files))
    own = set(shares[index - 1])
    items[:] = [item for item in items if item.nodeid in own]
