"""The preloaders that `dsci test` has left running, at most one for each workspace."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import psutil

from dsci.store.home import Home

# The type checker knows the payload by the name that the job's Python uses.
if TYPE_CHECKING:
    from dsci_payload.preloading import messages as messages
else:
    from dsci.payload.dsci_payload.preloading import messages

# In a workspace.
FOLDER = "preloader"
IDLE_SECONDS = 15 * 60
_SECONDS_TO_END = 5


@dataclass(frozen=True)
class Resident:
    workspace: Path
    process: psutil.Process
    memory_bytes: int

    def stop(self) -> None:
        """Tests that it has forked go on."""
        with suppress(psutil.NoSuchProcess):
            self.process.kill()
            deadline = time.monotonic() + _SECONDS_TO_END
            while self.process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
                time.sleep(0.01)


def residents(home: Home) -> Iterator[Resident]:
    for folder in sorted(home.workspaces.glob(f"*/{FOLDER}")):
        if resident := resident_of(folder.parent):
            yield resident


def resident_of(workspace: Path) -> Resident | None:
    """The kernel names the process behind the socket, so no stored number can be out of date."""
    with suppress(OSError, psutil.Error), messages.connect(str(workspace / FOLDER)) as connection:
        if pid := messages.peer(connection)[0]:
            process = psutil.Process(pid)
            return Resident(workspace, process, process.memory_info().rss)
    return None
