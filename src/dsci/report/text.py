"""The report for a terminal."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from dsci.host import console
from dsci.host.actions import in_ci
from dsci.host.own_paths import OwnPaths
from dsci.model.job import DEEPSPEED
from dsci.model.record import Record
from dsci.report.outline import Block, Bullets, CommandBlock, Output, Paragraph, Section, Table
from dsci.report.plain import one_line, without_commands
from dsci.report.sections import failures, headline, lead, notes, sections
from dsci.report.summary import Summary

_ROWS = 10
_COLOURS = {"passed": "green", "failed": "red", "cancelled": "yellow", "running": "cyan"}
_CODES = {"bold": "1", "dim": "2", "underline": "4", "red": "31", "green": "32", "yellow": "33", "cyan": "36"}
_COMMAND = "cyan"
_NOTES_OF_A_GREEN_RUN = 4

StyledLine = tuple[str, str]


def print_report(summary: Summary) -> None:
    _print(summary, sections(summary, _ROWS), Path.cwd())


def print_verdict(summary: Summary, verbose: bool = True, typed_in: Path | None = None) -> None:
    """The short form, for the end of a job."""
    is_brief = summary.record.status == "passed" and not verbose
    if is_brief:
        summary = replace(summary, repeat="")
    other_failures = Section("Failures by cause", failures(summary, _ROWS))
    body = [other_failures, notes(summary, _NOTES_OF_A_GREEN_RUN if is_brief else 3 * _ROWS)]
    _print(summary, body, typed_in or Path.cwd())


def verdict_style(record: Record) -> str:
    return f"bold {_COLOURS[record.status]}"


def _print(summary: Summary, body: list[Section], typed_in: Path) -> None:
    lines = [(headline(summary), verdict_style(summary.record)), *text_lines(lead(summary))]
    for section in body:
        if section.blocks:
            lines += [("", ""), (section.title, "bold underline")]
            lines += [(f"  {text}".rstrip(), style) for text, style in text_lines(section.blocks)]
    lines += [("", ""), (f"Run folder: {one_line(str(summary.folder), 4096)}", "")]
    print_lines(lines, summary.record, typed_in)


def print_lines(lines: list[StyledLine], record: Record, typed_in: Path) -> None:
    """Nothing is wrapped: commands and test names must survive copying."""
    source = record.revisions.get(DEEPSPEED)
    if source and source.copy and not in_ci():
        folders = [phase.folder for phase in record.phases if phase.project == DEEPSPEED]
        paths = OwnPaths(source.copy, source.origin, str(typed_in.resolve()), folders)
        lines = [(line if style == _COMMAND else paths.in_text(line), style) for line, style in lines]
    text = "\n".join(
        console.coloured(without_commands(line), ";".join(_CODES[word] for word in style.split()))
        for line, style in lines
    )
    console.show(text.encode(sys.stdout.encoding, "replace").decode(sys.stdout.encoding))


def text_lines(blocks: list[Block]) -> Iterator[StyledLine]:
    for position, block in enumerate(blocks):
        match block:
            case Paragraph():
                if block.strong and position:
                    yield "", ""
                yield block.text, "bold" if block.strong else ""
            case Output():
                yield from ((f"  | {line}".rstrip(), "dim") for line in block.text.split("\n"))
            case CommandBlock():
                yield from (("", ""), (f"{block.label}:", ""))
                yield from ((f"  {line}", _COMMAND) for line in block.text.split("\n"))
            case Bullets():
                yield from ((f"- {item}", "") for item in block.items)
            case Table():
                yield from _table(block)
        if isinstance(block, Bullets | Table) and block.more:
            yield f"  and {block.more:,} more", "dim"


def _table(table: Table) -> Iterator[StyledLine]:
    widths = [max(map(len, column)) for column in zip(table.header, *table.rows, strict=True)]
    for row in (table.header, *table.rows):
        line = "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
        yield line, "dim" if row is table.header else ""
