"""Where the jobs, pins and scripts are: inside the installed package, or at the top of a clone."""

import os
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]
_ROOT = PACKAGE if (PACKAGE / "sessions").is_dir() else PACKAGE.parents[1]

# Scripts that run in the job's environment. They need only Python 3.8, and import nothing of dsci.
PAYLOAD = PACKAGE / "payload"


def sessions_folder() -> Path:
    return Path(os.environ.get("DSCI_SESSIONS") or _ROOT / "sessions").absolute()


def requirements_folder() -> Path:
    return Path(os.environ.get("DSCI_REQUIREMENTS") or _ROOT / "requirements").absolute()
