"""Starting a preloader that holds none of its starter's pipes, and outlives it."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from pathlib import Path

from dsci_payload.preloading import messages

# deepspeed-ci ends a command's processes by a variable with this prefix, which it reads in /proc.
TAG = "DSCI_TAG_"
# /proc shows only the variables that a process started with. A fork writes its tags over this one.
ROOM_FOR_TAGS = "DSCI_ROOM_FOR_TAGS"
_ROOM = 1000


def start_preloader(folder: str, limits: str) -> None:
    is_resident = json.loads(Path(folder, messages.SETTINGS).read_bytes())["idle_seconds"] is not None
    variables = {name: value for name, value in os.environ.items() if not name.startswith("DSCI_")}
    if not is_resident:
        # It ends with the run, not with this command.
        variables.update({name: "preloader" for name in os.environ if name.startswith(TAG)})
    variables[ROOM_FOR_TAGS] = "-" * _ROOM
    with messages.listen(folder) as listener, Path(folder, messages.LOG).open("wb") as log:
        subprocess.run(
            [sys.executable, sys.path[0], "preloading.server", folder, str(listener.fileno()), limits],
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=[listener.fileno()],
            start_new_session=True,
            check=False,
        )
