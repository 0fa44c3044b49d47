"""What pytest-cov's options ask for. deepspeed-ci serves them itself, for all phases and ranks together."""

import os
import re
from dataclasses import dataclass

from dsci.model.errors import UsageError
from dsci.model.pytest_arguments import PytestArguments

_KNOWN = ("--cov", "--cov-report", "--cov-branch", "--cov-fail-under")
# Each kind of report, with its usual file or folder.
_TARGETS = {
    "term": "",
    "term-missing": "",
    "html": "htmlcov",
    "xml": "coverage.xml",
    "json": "coverage.json",
    "lcov": "coverage.lcov",
}


@dataclass(frozen=True)
class CoverageReport:
    kind: str
    # From the folder where the command was typed. Empty for the terminal.
    target: str = ""
    skips_covered: bool = False


@dataclass(frozen=True)
class CoverageRequest:
    # Each a path or a module's name.
    sources: tuple[str, ...]
    reports: tuple[CoverageReport, ...]
    branches: bool
    least_percent: float


def coverage_request(typed: PytestArguments) -> CoverageRequest:
    for item in typed.for_coverage.arguments:
        if item.name not in _KNOWN:
            raise UsageError(f"A job has no {item.name}.", f"For coverage it takes {', '.join(_KNOWN)}.")
        if not typed.measures_coverage:
            raise UsageError(f"{item.name} has no effect without --cov.")
    least = typed.last("--cov-fail-under") or "0"
    if not (re.fullmatch(r"\d+(\.\d+)?", least) and float(least) <= 100):
        raise UsageError(f"--cov-fail-under takes a number from 0 to 100, not {least!r}.")
    kinds = typed.values("--cov-report") or (["term"] if typed.measures_coverage else [])
    return CoverageRequest(
        tuple(filter(None, typed.values("--cov"))),
        tuple(_report(text) for text in kinds if text),
        typed.has("--cov-branch"),
        float(least),
    )


def _report(text: str) -> CoverageReport:
    kind, _, more = text.partition(":")
    if kind not in _TARGETS or not (_TARGETS[kind] or more in ("", "skip-covered")):
        raise UsageError(f"There is no coverage report {text!r}.", f"The kinds are {', '.join(_TARGETS)}.")
    if _TARGETS[kind]:
        return CoverageReport(kind, os.path.expanduser(more) or _TARGETS[kind])
    return CoverageReport(kind, skips_covered=bool(more))
