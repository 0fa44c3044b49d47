"""The file of events through which pytest, its workers and their ranks report to deepspeed-ci."""

from __future__ import annotations

import json
from typing import Any


def write_event(path: str, event: str, **facts: Any) -> None:
    # One unbuffered append, because many processes share the file.
    with open(path, "ab", buffering=0) as events:
        # What is not UTF-8 in a file's name or a message becomes ?, since no record could hold it.
        events.write(
            json.dumps({"event": event, **facts}, ensure_ascii=False).encode(errors="replace") + b"\n"
        )
