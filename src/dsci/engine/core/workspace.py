"""The folder that one run has to itself, and that the next run of the job reuses."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Workspace:
    """Every workspace has this layout, so relative paths, and with them ccache's keys, are the same."""

    root: Path

    @property
    def venv(self) -> Path:
        return self.root / "venv"

    @property
    def python(self) -> Path:
        return self.venv / "bin" / "python"

    @property
    def programs(self) -> Path:
        """Compiler wrappers."""
        return self.root / "bin"

    @property
    def temporary(self) -> Path:
        """Emptied at the start and the end of a run."""
        return self.root / "temporary"

    @property
    def scratch_tree(self) -> Path:
        """A further copy of a source, for an action that changes it."""
        return self.temporary / "tree"

    @property
    def jit(self) -> Path:
        return self.root / "jit"

    @property
    def inductor(self) -> Path:
        """torch.compile's cache."""
        return self.root / "inductor"

    def tree(self, project: str) -> Path:
        """The private copy of a project's source."""
        return self.root / "src" / project

    def wheels(self, project: str) -> Path:
        return self.root / "wheels" / project
