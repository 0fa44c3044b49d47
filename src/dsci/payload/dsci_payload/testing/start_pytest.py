"""Starts pytest as its own script does, which a host's pytest may not have put on PATH.

`python -m pytest` would also put the current folder on sys.path.
"""

import gc
import os
import sys
import threading

import pytest

_EXIT_SECONDS = 15

if __name__ == "__main__":
    status = int(pytest.main())
    sys.stdout.flush()
    # Python would look through all that was imported once more.
    gc.freeze()
    # Python waits at exit for any thread or process that a test has left behind.
    deadline = threading.Timer(_EXIT_SECONDS, os._exit, [status])
    deadline.daemon = True
    deadline.start()
    sys.exit(status)
