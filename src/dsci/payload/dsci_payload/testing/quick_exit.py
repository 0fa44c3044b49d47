"""Leaving right after Python's exit handlers. Taking torch apart would take as long as a quick test does.

Import this before any package, so that its own handler is the last to run.
"""

from __future__ import annotations

import atexit
import os
import sys

_statuses: dict[int, int] = {}


def skip_the_teardown(status: int) -> None:
    _statuses[os.getpid()] = status


@atexit.register
def _leave() -> None:
    if os.getpid() in _statuses:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(_statuses[os.getpid()])
