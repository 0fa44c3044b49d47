"""The files that tests write beside their sources. The next run's copy of the source would lack them."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dsci.engine.core.log import Log
from dsci.host.actions import in_ci

_MOST_BYTES = 100 << 20
_MOST_NAMED = 3
_CACHES = ("__pycache__", ".pytest_cache", ".hypothesis")


@contextmanager
def written_files_kept(root: Path, temporary: Path, log: Log) -> Iterator[None]:
    # The file system's own clock, which may not be this machine's.
    (start := temporary / "tests-began").touch()
    began = start.stat().st_ctime_ns
    try:
        yield
    finally:
        with suppress(OSError):
            _keep(root, began, log)


def _keep(root: Path, began: int, log: Log) -> None:
    sizes = dict(_written_since(str(root), began))
    # In CI the run's folder is uploaded, and such a file may hold a secret.
    room, kept = -1 if in_ci() else _MOST_BYTES, log.folder / "files"
    for file in sorted(sizes, key=lambda file: sizes[file]):
        if (room := room - sizes[file]) >= 0:
            target = kept / os.path.relpath(file, root)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, target)
    if names := sorted(os.path.relpath(file, root).encode(errors="replace").decode() for file in sizes):
        more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
        which = "Copies are" if room >= 0 else f"The smallest, up to {_MOST_BYTES >> 20} MiB in all, are"
        where = f" {which} in {kept}" if kept.exists() else ""
        log.note(f"The tests wrote {', '.join(names[:_MOST_NAMED])}{more}.{where}", first=True)


def _written_since(folder: str, moment: int) -> Iterator[tuple[str, int]]:
    """Each file with its size."""
    for entry in os.scandir(folder) if os.access(folder, os.R_OK | os.X_OK) else ():
        if entry.is_dir(follow_symlinks=False):
            yield from () if entry.name in _CACHES else _written_since(entry.path, moment)
        elif entry.is_file(follow_symlinks=False) and (facts := entry.stat()).st_ctime_ns > moment:
            yield from [(entry.path, facts.st_size)] if os.access(entry, os.R_OK) else ()
