"""Keeping a private copy of a source tree in step with it.

Files are compared by content: a size and a modification time can stay the same through an edit.
"""

import hashlib
import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path, PurePath

from dsci.host.files import remove
from dsci.store.entries import MANIFEST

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


def mirror(source: Path, names: Iterable[str], copy: Path) -> dict[str, str]:
    """Make `copy` hold exactly these files of `source`. Gives each file's checksum."""
    wanted = set(names)
    folders = {str(parent) for name in wanted for parent in PurePath(name).parents}
    copy.mkdir(parents=True, exist_ok=True)
    _remove_others(copy, "", wanted, folders)
    for folder in folders:
        (copy / folder).mkdir(parents=True, exist_ok=True)
    return {name: _update(source, name, copy / name) for name in sorted(wanted)}


def _remove_others(copy: Path, folder: str, wanted: set[str], folders: set[str]) -> None:
    for entry in list(os.scandir(copy / folder)):
        name = os.path.join(folder, entry.name)
        is_folder = entry.is_dir(follow_symlinks=False)
        if is_folder and name in folders:
            _remove_others(copy, name, wanted, folders)
        elif (entry.name != "__pycache__") if is_folder else (name not in wanted):
            remove(Path(entry.path))


def _update(source: Path, name: str, target: Path) -> str:
    original = source / name
    # A link to a file elsewhere is copied as that file, so that nothing writes through it.
    if original.is_symlink() and (original.resolve().is_relative_to(source) or not original.is_file()):
        return _update_link(source, original, target)
    content = original.read_bytes()
    mode = 0o755 if original.stat().st_mode & 0o100 else 0o644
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
        target.write_bytes(content)
        target.chmod(mode)
    return f"{mode:o}:{hashlib.sha256(content).hexdigest()}"


def _update_link(source: Path, original: Path, target: Path) -> str:
    resolved = original.resolve()
    text = os.path.relpath(resolved, original.parent) if resolved.is_relative_to(source) else str(resolved)
    if not target.is_symlink() or os.readlink(target) != text:
        target.unlink(missing_ok=True)
        target.symlink_to(text)
    return f"link:{text}"
