"""Where the jobs, pins and scripts are: inside the installed package, or at the top of a clone."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]
# The folder that holds `sessions` and `requirements`.
DATA = PACKAGE if (PACKAGE / "sessions").is_dir() else PACKAGE.parents[1]

# Scripts that run in the job's virtualenv. They need only Python 3.8, and import nothing of dsci.
PAYLOAD = PACKAGE / "payload"
