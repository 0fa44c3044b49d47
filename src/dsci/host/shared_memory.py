"""A run's own names in /dev/shm, which all runs on a machine have in common.

DeepSpeed names its buffers there by user, address, port and rank, and never deletes them. Its tests take the
first free port from 29500, plus 1,000 for each xdist worker. So each run leases an offset into those
thousands, and whatever has one of its ports or its prefix is its own.
"""

import fcntl
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

SHARED_MEMORY = Path("/dev/shm")
# What one rank of a distributed test takes on the CPU.
RANK_MIB = 66
_FIRST_PORT = 29500
_PORTS_PER_WORKER = 1000
_PORTS_PER_RUN = 20
# 0 is left to tests that are started by hand.
_OFFSETS = range(_PORTS_PER_RUN, _PORTS_PER_WORKER, _PORTS_PER_RUN)


@dataclass(frozen=True)
class Share:
    offset: int

    @property
    def prefix(self) -> str:
        return f"dsci-{os.getuid()}-{self.offset}-"

    @property
    def variables(self) -> dict[str, str]:
        """For the pytest plugin `dsci_shared_memory`."""
        return {"DSCI_PORT_OFFSET": str(self.offset), "DSCI_SEMAPHORE_PREFIX": self.prefix}

    def owns(self, name: str) -> bool:
        if buffer := re.fullmatch(rf"deepspeed_allreduce_buffer_{os.getuid()}_.*_(\d+)_\d+", name):
            port = int(buffer[1]) - _FIRST_PORT
            return port >= 0 and 0 <= port % _PORTS_PER_WORKER - self.offset < _PORTS_PER_RUN
        return name.startswith(f"sem.{self.prefix}")


@contextmanager
def own_share(folder: Path = SHARED_MEMORY) -> Iterator[dict[str, str]]:
    """Yields the variables of a share that no other run has, and empties it afterwards."""
    for share in map(Share, _OFFSETS if os.access(folder, os.W_OK) else ()):
        with _lease(folder / f"{share.prefix}lease") as is_free:
            if is_free:
                # A run that was killed could not do this.
                _empty(folder, share)
                try:
                    yield share.variables
                finally:
                    _empty(folder, share)
                return
    yield {}


@contextmanager
def _lease(file: Path) -> Iterator[bool]:
    """The lock lies in /dev/shm itself, so it counts for every container and DSCI_HOME that shares that."""
    descriptor = os.open(file, os.O_CREAT | os.O_RDWR | os.O_NOFOLLOW, 0o600)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # Its last holder may have deleted the file after it was opened here.
            is_free = os.path.samestat(os.fstat(descriptor), file.stat())
        except (BlockingIOError, FileNotFoundError):
            is_free = False
        try:
            yield is_free
        finally:
            if is_free:
                file.unlink(missing_ok=True)
    finally:
        os.close(descriptor)


def _empty(folder: Path, share: Share) -> None:
    for name in filter(share.owns, os.listdir(folder)):
        with suppress(OSError):
            (folder / name).unlink()
