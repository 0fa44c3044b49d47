"""The pytest plugin that starts a test only once the programs of the one before it have exited.

A test that only asks its server to stop leaves it the ports and the GPU's memory for some more seconds.
"""

from __future__ import annotations

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Iterator

import pytest

# After that it is taken for a helper that is meant to stay, such as a pool of compilers.
_MOST_SECONDS = 30


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol() -> Iterator[None]:
    earlier = _running_children()
    yield
    deadline = time.monotonic() + _MOST_SECONDS
    while _running_children() - earlier and time.monotonic() < deadline:
        time.sleep(0.1)


def _running_children() -> set[str]:
    children = set()
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            state, parent = stat.read_bytes().rpartition(b")")[2].split()[:2]
            if int(parent) == os.getpid() and state != b"Z":
                children.add(stat.parent.name)
    return children
