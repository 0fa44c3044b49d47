"""Starts pytest as its own script does, which a host's pytest may not have put on PATH.

`python -m pytest` would also put the current folder on sys.path.
"""

import gc
import os
import sys
import threading
import time
import traceback

from dsci_payload.testing.events import write_event
from dsci_payload.testing.quick_exit import skip_the_teardown

_SECONDS_FOR_LEFTOVERS = 15
_SECONDS_FOR_EXIT_HANDLERS = 60
# The modules in which Python waits, at its exit, for a thread or process that a test has left behind.
_WAITING = tuple(
    os.path.join(os.path.dirname(threading.__file__), name)
    for name in ("threading.py", "multiprocessing/", "concurrent/", "selectors.py")
)


def end_if_stuck(events: str, status: int, for_leftovers: float, for_handlers: float) -> None:
    """Say what keeps Python from exiting, and exit. An exit handler gets longer, as it may yet fail."""
    began = time.monotonic()
    time.sleep(for_leftovers)
    while True:
        # An exit handler in native code has no frame.
        frame = sys._current_frames().get(threading.main_thread().ident or 0)
        calls = traceback.extract_stack(frame) if frame else []
        is_waiting = bool(calls) and all(call.filename.startswith(_WAITING) for call in calls)
        seconds = time.monotonic() - began
        if is_waiting or seconds > for_handlers:
            event = "exit_waited" if is_waiting else "exit_hung"
            write_event(events, event, text="".join(traceback.format_list(calls)), seconds=seconds)
            os._exit(status)
        time.sleep(0.1)


if __name__ == "__main__":
    import pytest

    events, exits_quickly = os.environ["DSCI_EVENTS"], os.environ.pop("DSCI_QUICK_EXIT", "")
    status = int(pytest.main())
    sys.stdout.flush()
    write_event(events, "returned", status=status)
    # Python would look through all that was imported once more.
    gc.freeze()
    limits = (_SECONDS_FOR_LEFTOVERS, _SECONDS_FOR_EXIT_HANDLERS)
    threading.Thread(target=end_if_stuck, args=(events, status, *limits), daemon=True).start()
    if exits_quickly:
        skip_the_teardown(status)
    sys.exit(status)
