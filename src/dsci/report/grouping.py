"""Grouping failed tests by cause."""

import re
from dataclasses import dataclass, field
from functools import lru_cache

from dsci.model.case import Case
from dsci.report.plain import last_lines, plain

# What differs between tests that fail for one reason. Quoted names stay: two missing modules are two causes.
_VARYING = (
    (re.compile(r"<[A-Za-z][^<>]*>"), "<object>"),
    (re.compile(r"(?<![\w.])(?:/[\w.@+-]+){2,}/?"), "<path>"),
    (re.compile(r"\b\w+=[^\s=]+(?: \w+=[^\s=]+)*"), "<settings>"),
    (re.compile(r"\b(?:0x[0-9a-fA-F]+|(?!\d+\.)(?<!\.)[0-9a-f]{8,}(?:-[0-9a-f]{4,})*|gw\d+)\b"), "#"),
    (
        re.compile(r"(?<!signal )(?<!code )(?<!code -)(?<!Errno )(?<![\w.])-?\d+(?:\.\d+)*(?:e[-+]?\d+)?"),
        "#",
    ),
    (re.compile(r"#(?:, ?#)+"), "#"),
    (re.compile(r"\b[KMG]iB\b"), "bytes"),
    (re.compile(r"\b(?:torch\.)?b?float(?:16|32|64)\b"), "<dtype>"),
)
_BARE_ASSERTION = re.compile(r"(?:AssertionError: )?assert\b|AssertionError:?$")
_FRAME = re.compile(r"^(\S[^\n:]*\.py):(\d{1,9}):(?: |$)", re.MULTILINE)
_RANK = re.compile(r"^(Ranks? [\d, ]+|The test's own process) (failed|stood at|died)", re.MULTILINE)
_HUNG = re.compile(r"(The test|Importing this file) hung|Rank \d+ died")
_STOOD_AT = re.compile(r"^  (\S+:\d+) in ", re.MULTILINE)
_LAST_FRAME_CHARACTERS = 1000
_RANK_DETAIL_LINES = 100
_DETAIL_LINES = 25
_OUTPUT_LINES = 15
# A report shows few tracebacks, and every test could fail in its own way.
_GROUPS_WITH_DETAIL = 2000


@dataclass
class FailureGroup:
    """Tests that failed for one reason. The message, place and detail are the first test's."""

    message: str
    phase: str
    # From the root of the source under test; empty for a companion's tests.
    file: str = ""
    line: int = 0
    detail: str = ""
    tests: list[str] = field(default_factory=list)
    # What the second try showed, for each test that got one.
    second_tries: dict[str, str] = field(default_factory=dict)
    # The end of what the first test printed.
    output: str = ""


class FailureGroups:
    def __init__(self) -> None:
        self._groups: dict[str, FailureGroup] = {}

    def add(self, case: Case) -> None:
        key = _signature(case)
        if key not in self._groups:
            group = self._groups[key] = FailureGroup(case.message, case.phase, case.file, case.line)
            if len(self._groups) <= _GROUPS_WITH_DETAIL:
                group.detail, group.line = _detail(case), _failing_line(case)
                group.output = last_lines(case.output, _OUTPUT_LINES)
        self._groups[key].tests.append(case.id)
        if case.second_try:
            self._groups[key].second_tries[case.id] = case.second_try

    def absorb(self, other: "FailureGroups") -> None:
        for key, group in other._groups.items():
            if key in self._groups:
                self._groups[key].tests += group.tests
                self._groups[key].second_tries |= group.second_tries
            else:
                self._groups[key] = group

    def biggest_first(self) -> list[FailureGroup]:
        for group in self._groups.values():
            # A file that cannot be imported fails in each phase and shard.
            group.tests = list(dict.fromkeys(group.tests))
        return sorted(self._groups.values(), key=lambda group: -len(group.tests))


def _detail(case: Case) -> str:
    # pytest's tracebacks end with what matters. Those of ranks are cut to it already.
    return last_lines(case.traceback, _RANK_DETAIL_LINES if _RANK.search(case.traceback) else _DETAIL_LINES)


def _failing_line(case: Case) -> int:
    """A rank's line, else the traceback's last one in the test's own file, else where the test starts."""
    if case.raised_at:
        return case.line
    lines = [
        int(line)
        for file, line in _FRAME.findall(plain(case.traceback))
        if case.file and (f"/{case.file}".endswith(f"/{file}") or file.endswith(f"/{case.file}"))
    ]
    return lines[-1] if lines else case.line


def _signature(case: Case) -> str:
    if case.raised_at:
        return f"{case.message.partition(':')[0]} at {case.raised_at}"
    if _HUNG.match(case.message):
        # Each hang has the same message.
        stood_at = _STOOD_AT.search(case.traceback)
        return f"hung at {stood_at[1] if stood_at else case.id.partition('[')[0]}"
    if _BARE_ASSERTION.match(case.message):
        # "assert False" says nothing, so the place tells one cause from another.
        frames = _FRAME.findall(plain(case.traceback[-_LAST_FRAME_CHARACTERS:]))
        return f"assert at {frames[-1] if frames else case.id.partition('[')[0]}"
    return mask_varying(case.message)


@lru_cache(maxsize=1024)
def mask_varying(message: str) -> str:
    for pattern, replacement in _VARYING:
        message = pattern.sub(replacement, message)
    return message
