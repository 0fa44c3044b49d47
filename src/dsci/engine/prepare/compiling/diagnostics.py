"""Finding the first real error in a compiler's output."""

import os
import re
from collections.abc import Sequence

from dsci.engine.prepare.compiling.shadows import is_in_project
from dsci.host.supervisor import ProcessResult
from dsci.model.errors import Failure

# gcc and clang write `file:line:column: error:`, and nvcc `file(line): error:`.
_ERROR = re.compile(
    r"(?P<file>[^\s:(][^:]*?)(?::(?P<line>\d+)(?::\d+)?|\((?P<cuda_line>\d+)\)): "
    r"(?:fatal |catastrophic )?error(?: #[\w-]+)?: (?P<message>.*)"
)
_OTHER_ERROR = re.compile(r"\b(?:error|fatal)\b *:|undefined reference|cannot find -l|multiple definition")
_KILLED = re.compile(
    r"Killed signal|^Killed$|died due to signal 9|out of memory|memory exhausted", re.MULTILINE
)
_CURES = {
    r"\bPython\.h(: No such file|' file not found)": (
        "Install Python's headers: apt install python3-dev, or dnf install python3-devel."
    ),
    "No space left": "Free some space: `dsci clean` shows what DSCI_HOME holds.",
}


class ErrorFinder:
    """Takes the output line by line: the first error may be followed by megabytes of others."""

    def __init__(self) -> None:
        self.lines: list[str] = []

    def take(self, line: str) -> None:
        if (self.lines and len(self.lines) < 12) or (not self.lines and _ERROR.fullmatch(line)):
            self.lines.append(line)

    def failure(self, subject: str, outcome: ProcessResult, tail: Sequence[str]) -> Failure:
        detail = "\n".join(self.lines or tail[-20:])
        cure = next((cure for sign, cure in _CURES.items() if re.search(sign, detail)), "")
        if match := _ERROR.fullmatch(self.lines[0] if self.lines else ""):
            file, line = os.path.normpath(match["file"]), int(match["line"] or match["cuda_line"])
            if is_in_project(file):
                return Failure(match["message"], cure, detail=detail, file=file, line=line)
            return Failure(f"{subject}: {match['message']} (at {file}:{line})", cure, detail=detail)
        if outcome.status in (-9, 137) or _KILLED.search(detail):
            return Failure(
                f"{subject}: the compiler was killed, probably because memory ran out.",
                "Free some memory, or lower DSCI_JOBS.",
                detail=detail,
            )
        reason = next(filter(_OTHER_ERROR.search, tail), f"the compiler {outcome}")
        return Failure(f"{subject}: {reason}", cure, detail=detail)
