"""A run's own names in /dev/shm, which all runs on a machine have in common.

DeepSpeed names its buffers there by user, address, port and rank, and never deletes them. Its tests take the
first free port from 29500, plus 1,000 for each xdist worker. So each run leases an offset into those
thousands, and whatever has one of its ports or its prefix is its own.
"""

import fcntl
import os
import re
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

SHARED_MEMORY = Path("/dev/shm")
# What one rank of a distributed test takes on the CPU.
RANK_MIB = 66
_FIRST_PORT = 29500
_PORTS_PER_WORKER = 1000
_PORTS_PER_RUN = 20
# The ports just above 29500 are left to people, who type them for tests and trainings of their own.
_OFFSETS = (*range(620, _PORTS_PER_WORKER, _PORTS_PER_RUN), *range(220, 620, _PORTS_PER_RUN))


@dataclass(frozen=True)
class Share:
    offset: int

    @property
    def prefix(self) -> str:
        return f"dsci-{os.getuid()}-{self.offset}-"

    @property
    def variables(self) -> dict[str, str]:
        """For the pytest plugin `dsci_payload.testing.shared_memory`."""
        return {"DSCI_PORT_OFFSET": str(self.offset), "DSCI_SEMAPHORE_PREFIX": self.prefix}

    def owns(self, name: str) -> bool:
        if buffer := re.fullmatch(rf"deepspeed_allreduce_buffer_{os.getuid()}_.*_(\d+)_\d+", name):
            port = int(buffer[1]) - _FIRST_PORT
            return port >= 0 and 0 <= port % _PORTS_PER_WORKER - self.offset < _PORTS_PER_RUN
        return name.startswith(f"sem.{self.prefix}")


@contextmanager
def own_share(folder: Path = SHARED_MEMORY) -> Iterator[dict[str, str]]:
    """Yields the variables of a share that nobody else is using, and empties it afterwards."""
    for share in map(Share, _OFFSETS if os.access(folder, os.W_OK) else ()):
        lease = folder / f"{share.prefix}lease"
        with ExitStack() as held:
            was_abandoned = lease.exists()
            if not (_hold_ports(held, share) and _hold_names(held, lease)):
                continue
            # Without a killed run's lease beside them, such files are another program's.
            if was_abandoned:
                _empty(folder, share)
            elif any(map(share.owns, os.listdir(folder))):
                continue
            held.callback(_empty, folder, share)
            yield share.variables
            return
    yield {}


def _hold_ports(held: ExitStack, share: Share) -> bool:
    """An abstract socket is seen by all that share the ports, such as other users and containers."""
    try:
        held.enter_context(socket.socket(socket.AF_UNIX)).bind(f"\0dsci-ports-{share.offset}")
    except OSError:
        return False
    return True


def _hold_names(held: ExitStack, lease: Path) -> bool:
    """A lock in /dev/shm is seen by all that share that, even with a network of their own."""
    try:
        descriptor = os.open(lease, os.O_CREAT | os.O_RDWR | os.O_NOFOLLOW, 0o600)
        held.callback(os.close, descriptor)
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # Its last holder may have deleted the file after it was opened here.
        if not os.path.samestat(os.fstat(descriptor), lease.stat()):
            return False
    except OSError:
        return False
    held.callback(lease.unlink, missing_ok=True)
    return True


def _empty(folder: Path, share: Share) -> None:
    for name in filter(share.owns, os.listdir(folder)):
        with suppress(OSError):
            (folder / name).unlink()
