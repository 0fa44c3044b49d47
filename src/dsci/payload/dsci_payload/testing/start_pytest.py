"""Starts pytest as its own script does, which a host's pytest may not have put on PATH.

`python -m pytest` would also put the current folder on sys.path.
"""

import gc
import os
import sys
import threading
import traceback

import pytest

from dsci_payload.testing.events import write_event

_EXIT_SECONDS = 15
# The modules in which Python waits, at its exit, for a thread or process that a test has left behind.
_WAITING = tuple(
    os.path.join(os.path.dirname(threading.__file__), name)
    for name in ("threading.py", "multiprocessing/", "concurrent/", "selectors.py")
)


def _end(events: str, status: int) -> None:
    """Say what keeps Python from exiting, and exit."""
    # An exit handler in native code has no frame.
    frame = sys._current_frames().get(threading.main_thread().ident or 0)
    calls = traceback.extract_stack(frame) if frame else []
    is_waiting = bool(calls) and all(call.filename.startswith(_WAITING) for call in calls)
    stack = "".join(traceback.format_list(calls))
    write_event(events, "exit_waited" if is_waiting else "exit_hung", text=stack, seconds=_EXIT_SECONDS)
    os._exit(status)


if __name__ == "__main__":
    events = os.environ["DSCI_EVENTS"]
    status = int(pytest.main())
    sys.stdout.flush()
    write_event(events, "returned", status=status)
    # Python would look through all that was imported once more.
    gc.freeze()
    deadline = threading.Timer(_EXIT_SECONDS, _end, [events, status])
    deadline.daemon = True
    deadline.start()
    sys.exit(status)
