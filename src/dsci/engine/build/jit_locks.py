"""torch waits for ever on the `lock` file of a JIT build that was killed. A live builder has it open."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from dsci.host.files import remove

_SWEEP_SECONDS = 3


def clear_interrupted_builds(folder: Path) -> list[str]:
    """For when no test is running."""
    interrupted = [lock.parent for lock in _abandoned(folder)]
    for path in [*folder.glob("ready-*"), *interrupted] if interrupted else ():
        remove(path)
    return [path.name for path in interrupted]


@contextmanager
def sweeping_locks(folder: Path, tell: Callable[[str], None]) -> Iterator[None]:
    """For while tests run. Only the lock goes, because those who wait for it then import from its folder."""
    done = threading.Event()

    def sweep() -> None:
        before: set[tuple[Path, int]] = set()
        while not done.wait(_SWEEP_SECONDS):
            with suppress(FileNotFoundError):
                now = {(lock, lock.stat().st_mtime_ns) for lock in _abandoned(folder)}
                # Seen twice, because a live builder closes its lock just before it deletes it.
                for lock, _ in now & before:
                    for path in (*folder.glob("ready-*"), lock):
                        path.unlink()
                    tell(f"Removed the lock that a killed process left on the JIT op {lock.parent.name}.")
                before = now

    sweeper = threading.Thread(target=sweep, daemon=True)
    sweeper.start()
    try:
        yield
    finally:
        done.set()
        sweeper.join()


def _abandoned(folder: Path) -> list[Path]:
    return [lock for lock in folder.glob("*/lock") if not _is_open(lock)]


def _is_open(path: Path) -> bool:
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if any(file.path == str(path) for file in process.open_files()):
                return True
    return False
