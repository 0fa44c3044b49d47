"""Measuring DSCI_HOME, and deleting the entries that no job is using."""

import os
import secrets
import stat
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from dsci.host.files import remove
from dsci.store.home import Home, locked, unused
from dsci.store.residents import resident_of

Inode = tuple[int, int]


@dataclass
class Entry:
    path: Path
    kind: str
    last_used: float
    # Bytes on disk of the files that have one name, and of each file that has several.
    own_bytes: int = 0
    linked_bytes: dict[Inode, int] = field(default_factory=dict)


@dataclass
class Verdict:
    entry: Entry
    outcome: Literal["deleted", "in use", "failed"]
    freed: int = 0
    error: str = ""


def find_entries(home: Home) -> list[Entry]:
    """What the engine made, which is what has a lock file. DSCI_HOME may hold other things too."""
    paths = [(path.name, path) for path in (home.uv_cache, home.ccache, home.data)]
    for folder in _folders_of_entries(home):
        if folder.is_dir():
            paths += [(folder.name, path) for path in sorted(folder.iterdir())]
    found = (
        _measure(path, kind)
        for kind, path in paths
        if (path.parent / ".locks" / f"{path.name}.use").is_file() and not path.is_symlink()
    )
    return [entry for entry in found if entry]


def bytes_by_kind(entries: list[Entry]) -> Counter[str]:
    """A file with hard links counts once, where it is first seen: uv's cache comes before the virtualenvs."""
    sizes: Counter[str] = Counter()
    seen: set[Inode] = set()
    for entry in entries:
        new = (size for inode, size in entry.linked_bytes.items() if inode not in seen)
        sizes[entry.kind] += entry.own_bytes + sum(new)
        seen.update(entry.linked_bytes)
    return sizes


def prune(
    home: Home, entries: list[Entry], *, older_than: float | None, max_bytes: int | None, dry_run: bool
) -> Iterator[Verdict]:
    """Delete the least recently used entries until both limits hold."""
    total = bytes_by_kind(entries).total()
    holders = Counter(inode for entry in entries for inode in entry.linked_bytes)
    now = time.time()
    if not dry_run:
        # Finish what a killed `clean` began.
        for folder in (home.root, *_folders_of_entries(home)):
            _empty_bin(folder)
    for entry in sorted(entries, key=lambda entry: entry.last_used):
        too_old = older_than is not None and now - entry.last_used > older_than
        if not (too_old or (max_bytes is not None and total > max_bytes)):
            return
        try:
            deleted = _delete(entry, dry_run)
        except OSError as error:
            yield Verdict(entry, "failed", error=f"{error.filename}: {error.strerror}")
            continue
        if not deleted:
            yield Verdict(entry, "in use")
            continue
        holders.subtract(entry.linked_bytes.keys())
        freed = entry.own_bytes + sum(
            size for inode, size in entry.linked_bytes.items() if not holders[inode]
        )
        total -= freed
        yield Verdict(entry, "deleted", freed)


def _folders_of_entries(home: Home) -> tuple[Path, ...]:
    caches = (home.downloads, home.git, home.sources, home.toolchains, home.wheels)
    return (*caches, home.workspaces, home.runs, home.bisections)


def _measure(path: Path, kind: str) -> Entry | None:
    try:
        entry = Entry(path, kind, path.lstat().st_mtime)
    except FileNotFoundError:
        return None
    pending = [str(path)]
    while pending:
        name = pending.pop()
        try:
            facts = os.lstat(name)
            is_folder = stat.S_ISDIR(facts.st_mode)
            if facts.st_nlink > 1 and not is_folder:
                entry.linked_bytes[facts.st_dev, facts.st_ino] = facts.st_blocks * 512
            else:
                entry.own_bytes += facts.st_blocks * 512
            if is_folder:
                pending += [f"{name}/{child}" for child in os.listdir(name)]
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            # A running job changes its files while they are counted.
            continue
    return entry


def _delete(entry: Entry, dry_run: bool) -> bool:
    with unused(entry.path) as free:
        if not free:
            return False
        if not entry.path.exists():
            return True
        # Measuring takes a while, and a job may have used the entry since.
        if entry.path.lstat().st_mtime != entry.last_used:
            return False
        if dry_run:
            return True
        if resident := resident_of(entry.path):
            resident.stop()
        # Renamed first, so that a kill cannot leave half an entry under its own name.
        _bin(entry.path.parent).mkdir(exist_ok=True)
        entry.path.rename(_bin(entry.path.parent) / secrets.token_hex(8))
    _empty_bin(entry.path.parent)
    return True


def _bin(folder: Path) -> Path:
    return folder / ".locks" / "dsci-deleted"


def _empty_bin(folder: Path) -> None:
    if not _bin(folder).is_dir():
        return
    # Two cleaners would delete each other's files.
    with locked(folder / "dsci-deleted", "empty"):
        for path in _bin(folder).iterdir():
            remove(path)
