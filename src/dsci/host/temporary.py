"""A TMPDIR that every program of a job can use."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

# A socket's path holds 107 bytes. multiprocessing takes 32 below TMPDIR, and other libraries a few more.
_LONGEST = 50
_SHORT_FOLDERS = ("/tmp", "/var/tmp", "/dev/shm")


@contextmanager
def usable_tmpdir(variables: Mapping[str, str]) -> Iterator[dict[str, str]]:
    """Yields the variables to change. A long TMPDIR gets a short link, so files still go where it says."""
    # This passes over a TMPDIR that is missing or read-only, which nvcc would not.
    folder = tempfile.gettempdir()
    short = next((place for place in _SHORT_FOLDERS if os.access(place, os.W_OK)), None)
    if len(os.fsencode(folder)) <= _LONGEST or not short:
        yield {} if variables.get("TMPDIR", folder) == folder else {"TMPDIR": folder}
        return
    with tempfile.TemporaryDirectory(prefix="dsci-", dir=short) as holder:
        link = Path(holder, "tmp")
        link.symlink_to(folder)
        yield {"TMPDIR": str(link)}
