"""Folders that lie over each other: a file in an earlier one hides its namesake in a later one."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Layers:
    folders: tuple[Path, ...]

    def path(self, name: str) -> Path:
        """The file that counts, or else the place where the user would add it."""
        paths = [folder / name for folder in self.folders]
        return next((path for path in paths if path.exists()), paths[0])

    def glob(self, pattern: str) -> list[Path]:
        names = {str(path.relative_to(folder)) for folder in self.folders for path in folder.glob(pattern)}
        return [self.path(name) for name in sorted(names)]
