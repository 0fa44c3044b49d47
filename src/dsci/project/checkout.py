"""Recognising a DeepSpeed source tree."""

from pathlib import Path

_LANDMARKS = ("setup.py", "version.txt", "op_builder", "deepspeed")


def missing_landmarks(folder: Path) -> list[str]:
    return [name for name in _LANDMARKS if not (folder / name).exists()]


def enclosing_checkout(folder: Path) -> Path | None:
    """The DeepSpeed checkout that `folder` is in, if any."""
    return next((parent for parent in (folder, *folder.parents) if not missing_landmarks(parent)), None)
