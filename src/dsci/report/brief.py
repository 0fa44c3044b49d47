"""The verdict of `dsci test`: a line for a green run, and for a red one its failures and one command."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from dsci.host.files import digest
from dsci.host.json_files import read_cached_json, write_json
from dsci.model.case import JOB_WAS_ENDED
from dsci.model.record import Cause, Record, identity_of
from dsci.report.cautions import cautions
from dsci.report.loss_notice import describe_loss
from dsci.report.outline import Block, Output, Paragraph, counted, duration
from dsci.report.sections import cause_blocks, failure_blocks, notes
from dsci.report.summary import Summary
from dsci.report.text import print_lines, text_lines, verdict_style
from dsci.store.home import Home

_CAUSES_SHOWN = 3
_TESTS_SHOWN = 5
_MOST_REMARKS = 4


def print_brief(summary: Summary, home: Home, typed_in: Path, repeat_failed: str) -> None:
    record = summary.record
    if record.status == "cancelled":
        summary = _without_interrupted_tests(summary)
    lines = list(text_lines(list(_what_failed(summary))))
    lines += [("", "")] if lines else []
    lines.append((_verdict(summary), verdict_style(record)))
    if summary.cases or not record.causes:
        lines += [(remark, "") for remark in _remarks(summary, home)]
    if summary.tests.failed and record.status == "failed":
        lines.append((f"Repeat: {repeat_failed}", "cyan"))
    print_lines(lines, record, typed_in)


def print_failures(summary: Summary, typed_in: Path) -> None:
    print_lines([("", ""), *text_lines(list(_what_failed(summary))), ("", "")], summary.record, typed_in)


def _without_interrupted_tests(summary: Summary) -> Summary:
    """Ctrl-C is no failure of theirs, and a cause names each."""
    interrupted = [group for group in summary.failures if group.message.endswith(JOB_WAS_ENDED)]
    failed = summary.tests.failed - sum(len(group.tests) for group in interrupted)
    failures = [group for group in summary.failures if group not in interrupted]
    return replace(summary, failures=failures, tests=replace(summary.tests, failed=failed))


def _what_failed(summary: Summary) -> Iterator[Block]:
    causes = _distinct(summary.record.causes)
    for cause in causes[:_CAUSES_SHOWN]:
        yield from cause_blocks(cause)
    if causes and not summary.tests.passed:
        yield from (
            Paragraph(f"{skip.tests:,} skipped: {skip.reason}") for skip in summary.skips[:_CAUSES_SHOWN]
        )
    for group in summary.failures[:_CAUSES_SHOWN]:
        yield from failure_blocks(group, _TESTS_SHOWN)
        if group.output:
            yield from (Paragraph("It printed:"), Output(group.output))
    if untold := len(causes[_CAUSES_SHOWN:]) + len(summary.failures[_CAUSES_SHOWN:]):
        yield Paragraph(f"`dsci report` has {counted(untold, 'more cause')}.", strong=True)


def _distinct(causes: list[Cause]) -> list[Cause]:
    """What keeps pytest from starting does so in each phase."""
    first: dict[tuple[str, str, int], Cause] = {}
    for cause in causes:
        first.setdefault((cause.message, cause.file, cause.line), cause)
    return list(first.values())


def _verdict(summary: Summary) -> str:
    record, tests = summary.record, summary.tests
    counts = {
        "failed": tests.failed,
        "passed": tests.passed,
        "skipped": tests.skipped - summary.excused,
        "excused": summary.excused,
    }
    words = ", ".join(f"{number:,} {outcome}" for outcome, number in counts.items() if number)
    rehearsal = ", as a rehearsal without the job's hardware" if record.rehearsal else ""
    words = words or ("no test finished" if record.status == "cancelled" else "no test ran")
    return f"{record.status.upper()}: {words} in {duration(record.seconds)}{rehearsal}"


def _remarks(summary: Summary, home: Home) -> list[str]:
    """What the verdict does not cover comes first. A note is shown once, for as long as each run has it."""
    limits = [describe_loss(summary.loss)] if summary.loss else []
    limits += [text for text, _ in text_lines(cautions(summary))]
    current = [text for text, _ in text_lines(notes(summary, len(summary.record.notes) + 10).blocks)]
    file = _shown_notes(home, summary.record)
    shown = read_cached_json(file, list[str]) or []
    remarks = [*limits, *(note for note in current if note not in shown)]
    if len(remarks) > _MOST_REMARKS:
        remarks[_MOST_REMARKS - 1 :] = ["`dsci report` has more."]
    write_json(file, [note for note in current if note in (*shown, *remarks)])
    return [f"Note: {remark[2:]}" if remark in current else remark for remark in remarks]


def _shown_notes(home: Home, record: Record) -> Path:
    return home.history / record.job / f"notes-{digest(identity_of(record).source)}.json"
