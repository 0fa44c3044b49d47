"""Saying what an error of the system means here: the path, what it is for, and the setting that moves it."""

import errno
import os
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from dsci.host.facts import is_full
from dsci.host.shared_memory import SHARED_MEMORY
from dsci.model.errors import Cause, Failure, as_failure
from dsci.store.home import Home

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
# No other folder would help with these.
_LIMITS = {
    errno.EMFILE: "Raise `ulimit -n`.",
    errno.ENFILE: "End some programs: the whole machine has too many open files.",
    errno.EFBIG: "Raise `ulimit -f`, or use a file system that takes larger files.",
    errno.EAGAIN: "Raise `ulimit -u`, or a container's --pids-limit.",
    errno.ENOMEM: "Free some memory, or raise `ulimit -v`.",
}


@dataclass(frozen=True)
class _Place:
    folder: Path
    name: str
    holds: str
    cure: str

    def __str__(self) -> str:
        return f"{self.name} ({self.folder}), which holds {self.holds}"

    def without_room(self) -> Cause:
        cleaning = ": `dsci clean` shows what DSCI_HOME holds" if self.name == "DSCI_HOME" else ""
        cure = f"Free some space{cleaning}. Or {self.cure[0].lower()}{self.cure[1:]}"
        return Cause(f"There is no room left in {self}.", cure)


def explain_system_error(error: Exception, checkout: Path | None = None) -> Failure:
    if not isinstance(error, OSError) or not error.strerror:
        return as_failure(error)
    # Of a link's or a move's two names, the second is the one that was to be made.
    named = error.filename2 or error.filename
    path = Path(os.fsdecode(named)).absolute() if isinstance(named, str | bytes | Path) else None
    places = list(_places(checkout))
    around = [place for place in places if path and path.is_relative_to(place.folder)]
    place = max(around, key=lambda place: len(place.folder.parts), default=None)
    if error.errno in _NO_ROOM and (place := place if path else _fullest(places) or places[0]):
        cause = place.without_room()
        return Failure(cause.message, cause.cure, detail=f"{path or 'A write'}: {error.strerror}")
    message = f"Cannot use {path}: {error.strerror}." if path else f"The system refused: {error.strerror}."
    if error.errno in _LIMITS:
        return Failure(message, _LIMITS[error.errno])
    if place:
        return Failure(f"{message} It is in {place}.", place.cure)
    if path:
        return Failure(message, "Check the path, and that you may use it.")
    return Failure(f"{message} It did not say for which file. Jobs write to {places[0]}.", places[0].cure)


def put_full_disk_first(causes: list[Cause]) -> bool:
    """For a red run: a full disk fails commands in ways that have nothing to do with it. Says if it did."""
    places = list(_places(None))
    full = _fullest(places)
    for cause in causes:
        # The command may have deleted what it had written, and a quota does not show as a full disk.
        words = f"{cause.message}\n{cause.detail}"
        if any(os.strerror(number) in words for number in _NO_ROOM):
            named = [place for place in places if str(place.folder) in words]
            full = max(named, key=lambda place: len(place.folder.parts), default=full or places[0])
    if not full:
        return False
    first = full.without_room()
    first = next((cause for cause in causes if cause.message == first.message), first)
    others = [cause for cause in causes if cause is not first]
    for cause in others:
        cause.cure = ""
    first.step = first.step or (others[0].step if others else "")
    causes[:] = [first, *others]
    return True


def _fullest(places: list[_Place]) -> _Place | None:
    return next((place for place in places if is_full(place.folder)), None)


def _places(checkout: Path | None) -> Iterator[_Place]:
    def moved_by(variable: str, folder: str | Path, holds: str) -> _Place:
        return _Place(Path(folder).absolute(), variable, holds, f"Set {variable} to another folder.")

    yield moved_by("DSCI_HOME", Home.locate().root, "the jobs' packages, caches and results")
    for variable, holds in (("UV_CACHE_DIR", "uv's packages"), ("DSCI_SCRATCH", "the tests' files")):
        if folder := os.environ.get(variable):
            yield moved_by(variable, folder, holds)
    with suppress(FileNotFoundError):
        yield moved_by("TMPDIR", tempfile.gettempdir(), "temporary files")
    yield _Place(SHARED_MEMORY, "shared memory", "the ranks' buffers", "Enlarge it; in Docker, --shm-size.")
    if checkout:
        yield _Place(checkout, "the checkout", "the source to test", "Mend that file, or have git ignore it.")
