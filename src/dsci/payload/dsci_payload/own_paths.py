"""Showing the paths of the job's copy as those of the user's checkout, from where the command was typed."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

_COLOUR = re.compile(r"(\x1b\[[\d;]*m)")
_SOURCE_FILE = r"[\w./@+-]+\.(?:py|c|cc|cpp|cu|cuh|h|hpp)(?![\w/])"


class OwnPaths(NamedTuple):
    copy: str
    checkout: str
    typed_in: str
    # Where in the copy pytest runs. It prints paths from there.
    folders: list[str]

    def of_file(self, path: str) -> str:
        """For an absolute path. One that the checkout lacks, such as a generated file, stays as it is."""
        own = self.checkout + path[len(self.copy) :]
        return own if path.startswith(f"{self.copy}/") and os.path.exists(own) else path

    def in_text(self, text: str) -> str:
        # In quotes, a relative path is the data of some test, unless a traceback names it.
        relative = rf"""(?:(?<=File ")|(?<![\w./@+'"=-])){_SOURCE_FILE}"""
        paths = re.compile(rf"{re.escape(self.copy)}/{_SOURCE_FILE}|{relative}")
        return "".join(paths.sub(self._shown, part) for part in _COLOUR.split(text))

    def _shown(self, found: re.Match[str]) -> str:
        name = found[0]
        is_a_place = "/" in name or name == found.string or found.string.startswith(":", found.end())
        for folder in (*self.folders, "tests", "") if is_a_place else ():
            path = os.path.normpath(os.path.join(self.copy, folder, name))
            if (own := self.of_file(path)) != path:
                is_inside = f"{self.typed_in}/".startswith(f"{self.checkout}/")
                return os.path.relpath(own, self.typed_in) if is_inside else own
            # One of the virtualenv.
            if name.startswith("../") and os.path.exists(path):
                return path
        return name
