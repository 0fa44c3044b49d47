"""What a file of a source holds, where a clone's settings make it look otherwise on disk."""

import os
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class SourceFile:
    """Without any field set, the file is as it looks."""

    # Under core.symlinks=false, a link is a plain file that holds its target.
    stands_for_link: bool = False
    # Under core.autocrlf, git takes CRLF for LF.
    has_added_crs: bool = False
    # Under core.fileMode=false, only git knows.
    is_program: bool | None = None

    def link_target(self, path: Path) -> str:
        """Empty if it is no link."""
        if path.is_symlink():
            return os.readlink(path)
        return os.fsdecode(path.read_bytes()) if self.stands_for_link and path.is_file() else ""

    def content(self, path: Path) -> bytes:
        content = path.read_bytes()
        return content.replace(b"\r\n", b"\n") if self.has_added_crs else content

    def mode(self, path: Path) -> int:
        is_program = path.stat().st_mode & 0o100 if self.is_program is None else self.is_program
        return 0o755 if is_program else 0o644


AS_IT_LOOKS = SourceFile()
