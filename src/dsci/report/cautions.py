"""What a verdict does not cover: tests that were left out, accepted as flaky or not run by the CPU."""

import re
from collections import Counter

from dsci.model.options import USUAL_RANKS
from dsci.model.record import NEEDS_A_GPU, PhaseResult
from dsci.report.outline import Block, Bullets, Paragraph, counted
from dsci.report.summary import Summary

# The words of DeepSpeed's harness.
_RANKS_REQUIRED = re.compile(r"because not enough GPUs are available: (\d{1,4}) required")
_MOST_FLAKY_TESTS = 50
_MOST_PLACES = 20


def cautions(summary: Summary) -> list[Block]:
    blocks = [*map(Paragraph, summary.record.cautions), *_selection(summary)]
    if summary.flaky:
        blocks += [
            Paragraph(f"{counted(len(summary.flaky), 'flaky test')} failed, then passed and got accepted:"),
            Bullets([case.id for case in summary.flaky], _MOST_FLAKY_TESTS),
        ]
    if known := sum(skip.tests for skip in summary.skips if skip.known_failure):
        blocks.append(Paragraph(f"Excused: {counted(known, 'known failure')} on this GPU."))
    if gpu := sum(skip.tests for skip in summary.skips if skip.reason.startswith(NEEDS_A_GPU)):
        blocks.append(Paragraph(f"Excused: {counted(gpu, 'test')} stopped at code that needs a GPU."))
    if tests := summary.without_model:
        blocks.append(Paragraph(f"Not run: {counted(tests, 'test')} could not download a model."))
    if hint := _more_with_ranks(summary):
        blocks.append(Paragraph(hint))
    return blocks


def _selection(summary: Summary) -> list[Block]:
    record = summary.record
    if not (selected := record.selected):
        return []
    if selected.why_all:
        return [Paragraph(f"--changed left out no test. {selected.why_all}")]
    left_out = counted(_left_out(record.phases) + selected.left_out_unprepared, "test")
    change = f"the change since {selected.base[:12]}"
    if selected.why_guessed:
        words = f"These tests were guessed from changed tests, imports and names. {selected.why_guessed}"
    elif not selected.map_commit:
        tested = "only earlier failures ran" if summary.cases else "nothing was tested"
        words = f"No code has changed since {selected.base[:12]}, so {tested}."
    elif summary.cases or record.unreached or record.causes:
        words = f"Left out {left_out} that {change} cannot affect, by the map of {selected.map_commit[:12]}."
    elif record.shard or record.pytest_arguments or record.options.failed or record.options.phases:
        words = f"Of the tests that this run was limited to, {change} affects none, so nothing was tested. "
        words += f"Left out {left_out}."
    else:
        words = f"No test is affected by {change}, so nothing was tested. Left out {left_out}."
    blocks: list[Block] = [Paragraph(words)]
    if record.unreached:
        tests = counted(record.unreached, "guessed test" if selected.why_guessed else "affected test")
        blocks.append(Paragraph(f"The budget of {record.options.budget:g} s did not reach {tests}."))
    if failed := selected.failed_in_map:
        blocks.append(Paragraph(f"Not run: {counted(failed, 'test')} that failed when the map was recorded."))
    is_untested = not (summary.tests.passed or summary.tests.failed or record.causes)
    if record.options.budget and is_untested and "nothing was tested" not in words:
        blocks.append(Paragraph("No test passed or failed, so nothing was tested."))
    if selected.not_run:
        who = "No test of this run" if record.options.budget else "No passing test of the map"
        blocks += [Paragraph(f"{who} ran this changed code:"), Bullets(selected.not_run, _MOST_PLACES)]
    return blocks


def _left_out(phases: list[PhaseResult]) -> int:
    """A merged record has each phase once for each shard."""
    shares = [phase.left_out for phase in phases if phase.left_out_is_own_share]
    wholes = {phase.name: phase.left_out for phase in phases if not phase.left_out_is_own_share}
    return sum(shares) + sum(wholes.values())


def _more_with_ranks(summary: Summary) -> str:
    if summary.record.accelerator != "cpu":
        return ""
    required: Counter[int] = Counter()
    for skip in summary.skips:
        if found := _RANKS_REQUIRED.search(skip.reason):
            required[int(found[1])] += skip.tests
    if not required:
        return ""
    ranks = max((count for count in required if count <= USUAL_RANKS), default=min(required))
    tests = sum(number for count, number in required.items() if count <= ranks)
    return f"{counted(tests, 'more test')} would run with --ranks {ranks}."
