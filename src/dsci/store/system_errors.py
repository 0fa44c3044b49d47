"""Saying what an error of the system means here: the path, what it is for, and the setting that moves it."""

import errno
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from dsci.host.facts import is_full, temporary_folder
from dsci.host.shared_memory import SHARED_MEMORY
from dsci.model.errors import Cause, Failure, as_failure
from dsci.store.home import Home

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
# Any other error in a command's output is as likely the fault of the code under test.
_UNFIT_FOLDER = (errno.EROFS, errno.EACCES, errno.EIO, errno.ESTALE, errno.ENOLCK, errno.ENAMETOOLONG)
# No other folder would help with these.
_LIMITS = {
    errno.EMFILE: "Raise `ulimit -n`.",
    errno.ENFILE: "End some programs: the whole machine has too many open files.",
    errno.EFBIG: "Raise `ulimit -f`, or use a file system that takes larger files.",
    errno.EAGAIN: "Raise `ulimit -u`, or a container's --pids-limit.",
    errno.ENOMEM: "Free some memory, or raise `ulimit -v`.",
}
_LIMITS_IN_OUTPUT = [
    *((os.strerror(number), _LIMITS[number]) for number in (errno.ENFILE, errno.EMFILE, errno.EFBIG)),
    ("File size limit exceeded", _LIMITS[errno.EFBIG]),
]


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
    if not _is_in_a_folder():
        return Failure("The current folder has been deleted.", "Change to one that exists.")
    # Of a link's or a move's two names, the second is the one that was to be made.
    named = error.filename2 or error.filename
    path = Path(os.fsdecode(named)).absolute() if isinstance(named, str | bytes | Path) else None
    places = list(_places(checkout))
    place = _innermost(place for place in places if path and path.is_relative_to(place.folder))
    if error.errno in _NO_ROOM and (full := place if path else _fullest(places)):
        cause = full.without_room()
        return Failure(cause.message, cause.cure, detail=f"{path or 'A write'}: {error.strerror}")
    message = f"Cannot use {path}: {error.strerror}." if path else f"The system refused: {error.strerror}."
    if error.errno in _LIMITS:
        return Failure(message, _LIMITS[error.errno])
    if place:
        return Failure(f"{message} It is in {place}.", place.cure)
    if path:
        return Failure(message, "Check the path, and that you may use it.")
    return Failure(
        f"{message} It did not say for which file. Jobs write to {places[0]}.",
        f"Check that folder, and any file that you send the output to. {places[0].cure}",
    )


def explain_causes(causes: list[Cause]) -> bool:
    """For a red run: add the cure for a system error in a command's output. Says if a disk is full."""
    places = list(_places(None))
    full = _fullest(places)
    for cause in causes:
        for line in f"{cause.message}\n{cause.detail}".splitlines():
            place = _innermost(place for place in places if str(place.folder) in line)
            # The command may have deleted what it had written, and a quota does not show as a full disk.
            if _tells_of(line, _NO_ROOM):
                full = place or full or places[0]
            elif place and _tells_of(line, _UNFIT_FOLDER) and not cause.cure:
                cause.cure = f"That path is in {place}. {place.cure}"
            elif not cause.cure:
                cause.cure = next((cure for words, cure in _LIMITS_IN_OUTPUT if words in line), "")
    if full:
        _put_first(full.without_room(), causes)
    return bool(full)


def full_places() -> list[Cause]:
    return [place.without_room() for place in _places(None) if is_full(place.folder)]


def _put_first(full_disk: Cause, causes: list[Cause]) -> None:
    """A full disk fails commands in ways that have nothing to do with it, so their cures would mislead."""
    first = next((cause for cause in causes if cause.message == full_disk.message), full_disk)
    others = [cause for cause in causes if cause is not first]
    for cause in others:
        cause.cure = ""
    first.step = first.step or (others[0].step if others else "")
    causes[:] = [first, *others]


def _tells_of(line: str, numbers: Iterable[int]) -> bool:
    return any(os.strerror(number) in line for number in numbers)


def _is_in_a_folder() -> bool:
    with suppress(FileNotFoundError):
        return bool(os.getcwd())
    return False


def _innermost(places: Iterable[_Place]) -> _Place | None:
    return max(places, key=lambda place: len(place.folder.parts), default=None)


def _fullest(places: list[_Place]) -> _Place | None:
    return next((place for place in places if is_full(place.folder)), None)


def _places(checkout: Path | None) -> Iterator[_Place]:
    def moved_by(variable: str, folder: str | Path, holds: str) -> _Place:
        return _Place(Path(folder).absolute(), variable, holds, f"Set {variable} to another folder.")

    yield moved_by("DSCI_HOME", Home.locate().root, "the jobs' packages, caches and results")
    for variable, holds in (("UV_CACHE_DIR", "uv's packages"), ("DSCI_SCRATCH", "the tests' files")):
        if folder := os.environ.get(variable):
            yield moved_by(variable, folder, holds)
    if folder := temporary_folder():
        yield moved_by("TMPDIR", folder, "temporary files")
    yield _Place(SHARED_MEMORY, "shared memory", "the ranks' buffers", "Enlarge it; in Docker, --shm-size.")
    if checkout:
        yield _Place(checkout, "the checkout", "the source to test", "Mend that file, or have git ignore it.")
