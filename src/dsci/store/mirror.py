"""Keeping a private copy of a source tree in step with it.

A size and a modification time can stay the same through an edit. So files are compared by content, unless
neither side's inode has changed: no program can set the time of that change.
"""

import hashlib
import os
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path, PurePath

from dsci.host.files import errors_naming, remove
from dsci.host.json_files import read_cached_json, write_json
from dsci.store.entries import MANIFEST
from dsci.store.source_file import AS_IT_LOOKS, SourceFile

_LONGEST_TICK_NS = 3 * 10**9
_LITTER_AT_TOP = {"build", "dist", MANIFEST}
_LITTER = {".git", ".nox", "__pycache__", ".pytest_cache", "git_version_info_installed.py"}


def is_litter(name: str) -> bool:
    """What an earlier build left in a tree. A stale op there must not stand in for a built one."""
    parts = PurePath(name).parts
    return (
        parts[0] in _LITTER_AT_TOP
        or parts[0].endswith(".egg-info")
        or not _LITTER.isdisjoint(parts)
        or (".cpython-" in parts[-1] and name.endswith(".so"))
    )


def walk(root: Path, name: str, skip: Collection[Path]) -> Iterator[str]:
    """The files and links at or below `name`, leaving out virtualenvs and the folders in `skip`."""
    path = root / name
    if path.is_symlink() or path.is_file():
        yield name
    elif path.is_dir() and path not in skip and not (path / "pyvenv.cfg").exists():
        for child in os.listdir(path):
            if not is_litter(inner := os.path.join(name, child)):
                yield from walk(root, inner, skip)


def folders_of(names: Iterable[str]) -> set[str]:
    """All that these relative paths lead through."""
    parents = {name.rpartition("/")[0] for name in names} - {""}
    return parents | folders_of(parents) if parents else set()


def mirror(
    source: Path,
    names: Iterable[str],
    copy: Path,
    memory: Path | None = None,
    converted: Mapping[str, SourceFile] | None = None,
) -> dict[str, str]:
    """Make `copy` hold exactly these files of `source`. Gives each file's checksum.

    `memory` is a file that spares the next call the reading of what has not changed.
    `converted` has the files that are not what they look like.
    """
    wanted, converted = set(names), converted or {}
    folders = folders_of(wanted)
    copy.mkdir(parents=True, exist_ok=True)
    _remove_others(copy, "", wanted, folders)
    for folder in folders:
        (copy / folder).mkdir(parents=True, exist_ok=True)
    known = (memory and read_cached_json(memory, dict[str, str])) or {}
    # A file may change again within the same tick of its file system's clock.
    settled_before = time.time_ns() - _LONGEST_TICK_NS
    checksums, settled = {}, {}
    for name in sorted(wanted):
        stamps = _stamps(f"{source}/{name}", f"{copy}/{name}", settled_before) if memory else ""
        if stamps and name in converted:
            stamps += str(converted[name])
        file = converted.get(name, AS_IT_LOOKS)
        checksums[name] = known.get(stamps) or _update(source, name, copy / name, file)
        if stamps:
            settled[stamps] = checksums[name]
    if memory and settled != known:
        write_json(memory, settled)
    return checksums


def _stamps(original: str, copied: str, settled_before: int) -> str:
    """Changes with either file. Empty for a link, a missing file or a recent change."""
    try:
        # Over NFS, only opening a file is sure to show another machine's edit.
        descriptor = os.open(original, os.O_RDONLY | os.O_NOFOLLOW)
        both = [os.fstat(descriptor)]
        os.close(descriptor)
        both.append(os.lstat(copied))
    except OSError:
        return ""
    if any(facts.st_ctime_ns >= settled_before for facts in both):
        return ""
    return str(
        [(facts.st_dev, facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns) for facts in both]
    )


def _remove_others(copy: Path, folder: str, wanted: set[str], folders: set[str]) -> None:
    for entry in list(os.scandir(copy / folder)):
        name = os.path.join(folder, entry.name)
        is_folder = entry.is_dir(follow_symlinks=False)
        if is_folder and name in folders:
            _remove_others(copy, name, wanted, folders)
        elif (entry.name != "__pycache__") if is_folder else (name not in wanted):
            remove(Path(entry.path))


def _update(source: Path, name: str, target: Path, file: SourceFile) -> str:
    original = source / name
    if link := file.link_target(original):
        # Unlike Path.resolve, this takes a loop of links.
        resolved = Path(os.path.realpath(original.parent / link))
        if resolved.is_relative_to(source):
            return _update_link(target, os.path.relpath(resolved, original.parent))
        if not os.path.isfile(resolved):
            return _update_link(target, str(resolved))
        # A link to a file elsewhere is copied as that file, so that nothing writes through it.
        original, file = resolved, AS_IT_LOOKS
    content, mode = file.content(original), file.mode(original)
    if (
        target.is_symlink()
        or not target.exists()
        or target.stat().st_mode & 0o777 != mode
        or target.read_bytes() != content
    ):
        # Bytecode is matched to its source by size and whole seconds only.
        for bytecode in (target.parent / "__pycache__").glob("*.pyc") if name.endswith(".py") else ():
            if bytecode.name.startswith(f"{target.stem}."):
                bytecode.unlink()
        target.unlink(missing_ok=True)
        with errors_naming(target):
            target.write_bytes(content)
        target.chmod(mode)
    return f"{mode:o}:{hashlib.sha256(content).hexdigest()}"


def _update_link(target: Path, text: str) -> str:
    if not target.is_symlink() or os.readlink(target) != text:
        target.unlink(missing_ok=True)
        target.symlink_to(text)
    return f"link:{text}"
