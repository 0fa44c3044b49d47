"""Finding the cause in a failed command's output."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from dsci.engine.core.shell import Command, Finished
from dsci.host.console import without_colour
from dsci.model.errors import Failure
from dsci.model.record import Cause

_PYTHON_FRAME = re.compile(r'\s*File "(?P<file>.+)", line (?P<line>\d+)')
_PYTEST_FRAME = re.compile(r"(?P<file>\S.*):(?P<line>\d+): in \S+$")
# What pytest puts before the lines of a traceback.
_PYTEST_MARGIN = re.compile(r"^(INTERNALERROR> ?|E   )")
_EXCEPTION = re.compile(r"[\w.]*(Error|Exception|Exit)\b")
# As compilers and linters write it.
_FINDING = re.compile(r"(?P<file>[^\s:][^:]*):(?P<line>\d{1,9})\b[:\d]*\s*(?P<words>.*)")
_COMPLAINT = re.compile(r"\b(error|failed|fatal)\b|^Cannot start ", re.IGNORECASE)
# pre-commit's lines.
_HOOK_FAILED = re.compile(r"(?P<hook>.*?)\.{3,}Failed$")
_HOOK_NOISE = re.compile(r"\.{3}.*(Passed|Skipped)$|^- (hook id|exit code): ")
_SHOWN_LINES = 30
_SHOWN_OF_A_TRACEBACK = 12


def command_failure(name: str, command: Command, finished: Finished, root: Path, cure: str = "") -> Failure:
    """The failure leads with an exception, a finding at a file and line, or else the first complaint."""
    output = _Output.of(finished, command.cwd or root, root)
    found = None if finished.outcome.timed_out else output.exception() or output.complaint()
    cause = found or Cause("", detail="\n".join(output.lines[-_SHOWN_LINES:]))
    message = (
        f"{name} {finished.outcome}: {cause.message}" if cause.message else f"{name} {finished.outcome}."
    )
    return Failure(message, cure, detail=cause.detail, file=cause.file, line=cause.line)


def python_exception(finished: Finished, folder: Path, root: Path) -> Cause | None:
    """The exception that ended a command which ran in `folder`, if its output shows one."""
    return _Output.of(finished, folder, root).exception()


@dataclass(frozen=True)
class _Frame:
    place: re.Match[str]
    # The line with its place, and those with its code.
    lines: list[str]


@dataclass(frozen=True)
class _Output:
    lines: list[str]
    # Where the command ran, and the root of its project.
    folder: Path
    root: Path

    @classmethod
    def of(cls, finished: Finished, folder: Path, root: Path) -> "_Output":
        lines = (_PYTEST_MARGIN.sub("", without_colour(line)).rstrip() for line in finished.lines)
        return cls([line for line in lines if line and not _HOOK_NOISE.search(line)], folder, root)

    def exception(self) -> Cause | None:
        """The last Python exception, at the place where it was first raised."""
        causes: list[Cause] = []
        frames: list[_Frame] = []
        for line in self.lines:
            if place := _PYTHON_FRAME.match(line) or _PYTEST_FRAME.match(line):
                frames.append(_Frame(place, [line]))
            elif frames and _EXCEPTION.match(line):
                shown = [*self._telling_lines(frames), line][-_SHOWN_OF_A_TRACEBACK:]
                causes.append(self._cause(line, shown, [frame.place for frame in reversed(frames)]))
                frames = []
            elif frames:
                frames[-1].lines.append(line)
        # A fallback that fails in the same way would otherwise take the blame.
        return next((cause for cause in causes if cause.message == causes[-1].message), None)

    def _telling_lines(self, frames: list[_Frame]) -> list[str]:
        """Those of the project's own frames, and of the last one that has a file."""
        with_files = [frame for frame in frames if not frame.place["file"].startswith("<")] or frames
        if any(self._file(frame.place) for frame in with_files):
            with_files[:-1] = [frame for frame in with_files[:-1] if self._file(frame.place)]
        return [line for frame in with_files for line in frame.lines]

    def complaint(self) -> Cause | None:
        findings = [match for match in map(_FINDING.match, self.lines) if match and self._file(match)]
        hooks = [match["hook"] for match in map(_HOOK_FAILED.match, self.lines) if match]
        telling = [line for line in self.lines if _COMPLAINT.search(line)][:1]
        telling += [finding.string for finding in findings[:1]]
        if not telling:
            return None
        shown = self.lines[min(map(self.lines.index, telling)) :][:_SHOWN_LINES]
        shown += [line for line in telling if line not in shown]
        if hooks:
            return self._cause(f"these hooks failed: {', '.join(hooks)}", shown, findings)
        return self._cause(findings[0]["words"] if findings else telling[0], shown, findings)

    def _cause(self, message: str, shown: list[str], places: list[re.Match[str]]) -> Cause:
        """A cause at the first of the places that is in the project."""
        place = next(filter(self._file, places), None)
        file, line = (self._file(place), int(place["line"])) if place else ("", 0)
        return Cause(message, detail="\n".join(shown), file=file, line=line)

    def _file(self, place: re.Match[str]) -> str:
        path = Path(os.path.normpath(self.folder / place["file"]))
        return (
            str(path.relative_to(self.root))
            if path.is_relative_to(self.root) and os.path.isfile(path)
            else ""
        )
