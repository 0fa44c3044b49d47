"""What a verdict does not cover: accepted flaky tests, and tests that the CPU did not run."""

import re
from collections import Counter

from dsci.model.record import NEEDS_A_GPU
from dsci.report.outline import Block, Bullets, Paragraph, counted
from dsci.report.summary import Summary

# The words of DeepSpeed's harness.
_RANKS_REQUIRED = re.compile(r"because not enough GPUs are available: (\d{1,4}) required")
_USUAL_RANKS = 4
_MOST_FLAKY_TESTS = 50


def cautions(summary: Summary) -> list[Block]:
    blocks: list[Block] = []
    if summary.flaky:
        blocks += [
            Paragraph(f"{counted(len(summary.flaky), 'flaky test')} failed, then passed and got accepted:"),
            Bullets([case.id for case in summary.flaky], _MOST_FLAKY_TESTS),
        ]
    if excused := sum(skip.tests for skip in summary.skips if skip.reason.startswith(NEEDS_A_GPU)):
        blocks.append(
            Paragraph(f"{counted(excused, 'test')} stopped at code that needs a GPU, counted as skipped.")
        )
    if hint := _more_with_ranks(summary):
        blocks.append(Paragraph(hint))
    return blocks


def _more_with_ranks(summary: Summary) -> str:
    if summary.record.accelerator != "cpu":
        return ""
    required: Counter[int] = Counter()
    for skip in summary.skips:
        if found := _RANKS_REQUIRED.search(skip.reason):
            required[int(found[1])] += skip.tests
    if not required:
        return ""
    ranks = max((count for count in required if count <= _USUAL_RANKS), default=min(required))
    tests = sum(number for count, number in required.items() if count <= ranks)
    return f"{counted(tests, 'more test')} would run with --ranks {ranks}."
