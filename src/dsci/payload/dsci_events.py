"""The file of events through which pytest, its workers and their ranks report to deepspeed-ci."""

from __future__ import annotations

import json
from typing import Any


def write_event(path: str, event: str, **facts: Any) -> None:
    # One unbuffered append, because many processes share the file.
    with open(path, "ab", buffering=0) as events:
        events.write(json.dumps({"event": event, **facts}).encode("ascii") + b"\n")
