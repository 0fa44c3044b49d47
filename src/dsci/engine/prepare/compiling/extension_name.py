"""Whether a source can see the macro that names its extension. torch's own headers never use it."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

EXTENSION_NAME = "TORCH_EXTENSION_NAME"

# The name is missing if a macro gives it.
_INCLUDE = re.compile(rb'^[ \t]*#[ \t]*include\w*[ \t]*(?:[<"]([^>"\n]+))?', re.MULTILINE)


def may_use_extension_name(root: Path, source: str, folders: Sequence[str], flags: Sequence[str]) -> bool:
    """Reads every project file that the source could include, under any condition. In doubt, it may."""
    others = [flag for flag in flags if not flag.startswith(f"-D{EXTENSION_NAME}=")]
    if len(others) == len(flags) or any(
        EXTENSION_NAME in flag or flag.startswith("-include") for flag in others
    ):
        return True
    own_folders = [root / folder for folder in folders if not folder.startswith(("/", ".."))]
    pending, seen = [root / source], set()
    while pending:
        file = pending.pop().resolve()
        if file in seen:
            continue
        seen.add(file)
        if not file.is_file():
            return True
        text = file.read_bytes()
        names = _INCLUDE.findall(text)
        if EXTENSION_NAME.encode() in text or not all(names):
            return True
        places = (folder / os.fsdecode(name) for name in names for folder in (file.parent, *own_folders))
        pending += filter(os.path.isfile, places)
    return False
