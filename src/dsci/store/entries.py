"""Cached folders that are either whole or made again."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

from dsci.host.files import empty_folder, remove
from dsci.host.json_files import UnreadableJson, read_json, write_json
from dsci.store.home import locked

MANIFEST = ".dsci-entry.json"


def making(entry: Path) -> AbstractContextManager[bool]:
    """Held while an entry is checked or made, so that two jobs make it once."""
    return locked(entry, "make")


def ensure_entry(entry: Path, fill: Callable[[Path], None]) -> bool:
    """Have `fill` make the folder unless it is there and whole. Says whether it was there."""
    with making(entry):
        if is_whole(entry):
            return True
        try:
            fill(empty_folder(entry))
            # Written last: without it, whatever a killed run left counts for nothing.
            write_json(entry / MANIFEST, _sizes(entry))
        except Exception:
            remove(entry)
            raise
        return False


def is_whole(entry: Path) -> bool:
    try:
        sizes = read_json(entry / MANIFEST, dict[str, int])
        return all(os.lstat(f"{entry}/{name}").st_size == size for name, size in sizes.items())
    except (OSError, UnreadableJson):
        return False


def _sizes(entry: Path) -> dict[str, int]:
    return {
        os.path.relpath(path := os.path.join(folder, name), entry): os.lstat(path).st_size
        for folder, _, names in os.walk(entry)
        for name in names
    }
