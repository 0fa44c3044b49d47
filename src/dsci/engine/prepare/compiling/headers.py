"""Precompiling `torch/extension.h`, for the files where that changes nothing but the time.

Forcing the header into a file that does not include it, or includes it late, would hide errors. So a
file qualifies only if it includes the header itself, with nothing of the project's own before that.
"""

import os
import re
import threading
from collections.abc import Iterable
from pathlib import Path

from dsci.engine.core.shell import Command, Shell
from dsci.engine.core.workspace import Workspace
from dsci.engine.prepare.compiling.cache import Compilers
from dsci.engine.prepare.compiling.shadows import is_in_project, shadowing_headers
from dsci.engine.prepare.compiling.unit import Unit
from dsci.host.files import digest, write_atomically

# A precompiled header costs about one compilation, and saves over half of each.
FEWEST_USERS = 3

_HEADER = "torch/extension.h"
_MARK = "dsci_torch_is_included_here"
_LINE_MARKER = re.compile(r'# \d+ "(.*)"')
_HARMLESS = re.compile(r"\s*(#define (NOMINMAX|\w+_H(PP)?_*)\s*|#pragma once)?\s*")


class TorchHeader:
    def __init__(self, workspace: Workspace, shell: Shell, compilers: Compilers) -> None:
        self._shell = shell
        self._compilers = compilers
        self._folder = workspace.temporary / "headers"
        # These outlast the run: ninja rebuilds a JIT op if a file that it depends on is gone.
        self._wrappers = workspace.root / "headers"
        self._wrappers.mkdir(exist_ok=True)
        (self._folder / "marked" / "torch").mkdir(parents=True, exist_ok=True)
        (self._folder / "marked" / _HEADER).write_text(f"{_MARK}\n")

    def shared_flags(self, unit: Unit) -> tuple[str, ...]:
        """Files with the same flags, but for their own name and folders, can share a header."""
        own = {f"-I{folder}" for folder in unit.include_folders if is_in_project(folder)}
        return tuple(
            flag
            for flag in self._compilers.flags(unit)
            if flag not in own and not flag.startswith("-DTORCH_EXTENSION_NAME=")
        )

    def suits(self, unit: Unit, stop: threading.Event) -> bool:
        shadows = shadowing_headers(unit, self._compilers.system_includes)
        if not all(is_in_project(other) for _, other in shadows):
            return False
        compiler = [self._compilers.cxx, f"-I{self._folder / 'marked'}", *self._compilers.flags(unit)]
        command = [*compiler, "-E", "-dD", "-w", unit.source]
        preamble = self._folder / f"{digest(unit.output)}.ii"
        self._shell.attempt(Command([*command, "-o", preamble], unit.folder), listed=False, stop=stop)
        before = _lines_before_mark(preamble)
        if before is None or not only_foreign_code(before):
            return False
        # The foreign headers that come first must also do without torch's.
        preamble.write_text("".join(line for line in before if not line.startswith(("#define", "#undef"))))
        check = [*compiler, "-fsyntax-only", "-w", str(preamble)]
        return self._shell.attempt(Command(check, unit.folder), listed=False, stop=stop).ok

    def prepare(self, unit: Unit) -> str:
        """The file that stands for the header with this unit's flags.

        It is among a cached object's dependencies, so it must exist even for a lookup.
        """
        wrapper = self._wrappers / f"{digest(self.shared_flags(unit))}.h"
        if not wrapper.exists():
            link = wrapper.with_suffix(".h.gch")
            link.unlink(missing_ok=True)
            link.symlink_to(os.path.relpath(self._precompiled(unit), self._wrappers))
            write_atomically(wrapper, f"#include <{_HEADER}>\n".encode())
        return os.path.relpath(wrapper, unit.folder)

    def command(self, unit: Unit) -> list[str]:
        output = str(self._precompiled(unit))
        files = ["-MD", "-MF", f"{output}.d", "-x", "c++-header", self.prepare(unit), "-o", output]
        return [self._compilers.cxx, *self.shared_flags(unit), *files]

    def use_flags(self, unit: Unit) -> list[str]:
        # Without -fpch-deps, torch's headers would be missing from the cache's key.
        return ["-include", self.prepare(unit), "-fpch-deps"]

    def _precompiled(self, unit: Unit) -> Path:
        return self._folder / f"{digest(self.shared_flags(unit))}.gch"


def _lines_before_mark(preprocessed: Path) -> list[str] | None:
    if not preprocessed.exists():
        return None
    lines: list[str] = []
    with preprocessed.open(errors="replace") as stream:
        for line in stream:
            if line.strip() == _MARK:
                return lines
            lines.append(line)
    return None


def only_foreign_code(preprocessed: Iterable[str]) -> bool:
    """Whether the project's own files gave nothing but include guards to this output of `-E -dD`."""
    own = False
    for line in preprocessed:
        if marker := _LINE_MARKER.match(line):
            own = is_in_project(marker[1]) and not marker[1].startswith("<")
        elif own and not _HARMLESS.fullmatch(line):
            return False
    return True
