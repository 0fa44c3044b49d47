"""The folders for the tests' temporary files. Those of failed tests stay until the job's next tests start."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from dsci.engine.core.plan import Plan
from dsci.host.actions import in_ci


@contextmanager
def scratch_folder(plan: Plan, run: str, has_failure: Callable[[], bool]) -> Iterator[Path]:
    register = plan.workspace.root / "test-files"
    register.mkdir(exist_ok=True)
    for earlier in register.iterdir():
        if not earlier.name.startswith(run):
            _discard(earlier)
    elsewhere = os.environ.get("DSCI_SCRATCH")
    folder = entry = Path(tempfile.mkdtemp(prefix="dsci-" if elsewhere else run, dir=elsewhere or register))
    if elsewhere:
        entry = register / f"{run}{folder.name}"
        entry.symlink_to(folder)
    try:
        yield folder
    finally:
        # Nobody can look at a runner's files, and its workspace may not last to delete them.
        if in_ci() or not has_failure():
            _discard(entry)


def _discard(entry: Path) -> None:
    shutil.rmtree(entry.resolve(), ignore_errors=True)
    if entry.is_symlink():
        entry.unlink()
