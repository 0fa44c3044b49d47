"""Finding the cause in a failed command's output."""

import os
import re
from pathlib import Path

from dsci.engine.core.shell import Command, Finished
from dsci.model.errors import Failure

_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_PYTHON_FRAME = re.compile(r'\s*File "(?P<file>.+)", line (?P<line>\d+)')
_EXCEPTION = re.compile(r"[\w.]*(Error|Exception|Exit)\b")
# As compilers and linters write it.
_FINDING = re.compile(r"(?P<file>[^\s:][^:]*):(?P<line>\d{1,9})\b[:\d]*\s*(?P<words>.*)")
_COMPLAINT = re.compile(r"\b(error|failed|fatal)\b|^Cannot start ", re.IGNORECASE)
# pre-commit's line for a hook that found nothing.
_HOOK_PASSED = re.compile(r"\.{3}.*(Passed|Skipped)$")
_SHOWN_LINES = 30


def command_failure(name: str, command: Command, finished: Finished, root: Path, cure: str = "") -> Failure:
    """The failure leads with an exception, a finding at a file and line, or else the first complaint."""
    lines = [_COLOUR.sub("", line).rstrip() for line in finished.lines]
    lines = [line for line in lines if line and not _HOOK_PASSED.search(line)]
    folder = command.cwd or root

    def in_project(match: re.Match[str] | None) -> str:
        path = Path(os.path.normpath(folder / match["file"])) if match else root
        return str(path.relative_to(root)) if path.is_relative_to(root) and os.path.isfile(path) else ""

    def failure(words: str, shown: list[str], place: re.Match[str] | None = None) -> Failure:
        message = f"{name} {finished.outcome}: {words}" if words else f"{name} {finished.outcome}."
        line = int(place["line"]) if place else 0
        return Failure(message, cure, detail="\n".join(shown), file=in_project(place), line=line)

    if finished.outcome.timed_out:
        return failure("", lines[-_SHOWN_LINES:])
    frames = [(index, match) for index, line in enumerate(lines) if (match := _PYTHON_FRAME.match(line))]
    if frames and (exception := next(filter(_EXCEPTION.match, lines[frames[-1][0] :]), "")):
        own = [match for _, match in frames if in_project(match)]
        return failure(exception, lines[-_SHOWN_LINES:], own[-1] if own else None)
    first = next((index for index, line in enumerate(lines) if _COMPLAINT.search(line)), None)
    for index, line in enumerate(lines):
        if (finding := _FINDING.match(line)) and in_project(finding):
            start = index if first is None or index - first > _SHOWN_LINES // 2 else min(first, index)
            return failure(finding["words"], lines[start:][:_SHOWN_LINES], finding)
    if first is None:
        return failure("", lines[-_SHOWN_LINES:])
    return failure(re.sub(r"\.{3,}", ": ", lines[first]), lines[first:][:_SHOWN_LINES])
