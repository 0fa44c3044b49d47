"""The parts that the terminal, Markdown and HTML reports are made of.

A block cleans the text it is given, so a format only has to escape its own markup.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from dsci.report.plain import last_lines, one_line, plain


class Paragraph:
    def __init__(self, text: str, *, strong: bool = False) -> None:
        self.text = one_line(text, 1000)
        self.strong = strong


class Output:
    """What a program printed."""

    def __init__(self, text: str, lines: int = 40) -> None:
        # A compiler's excerpt starts with its error and a traceback ends with it, so keep both ends.
        kept = last_lines(text, len(text) + 1).split("\n")
        if len(kept) > lines:
            kept = [*kept[: lines // 2], "...", *kept[-(lines // 2) :]]
        self.text = "\n".join(kept)


class CommandBlock:
    """Something to paste, so it is never cut or wrapped."""

    def __init__(self, label: str, text: str) -> None:
        self.label = label
        self.text = plain(text)


class Bullets:
    def __init__(self, items: Sequence[str], limit: int) -> None:
        self.items = [one_line(item) for item in items[:limit]]
        self.more = len(items) - len(self.items)


class Table:
    def __init__(self, header: Sequence[str], rows: Sequence[Sequence[str]], limit: int) -> None:
        self.header = list(header)
        self.rows = [[one_line(cell, 300) for cell in row] for row in rows[:limit]]
        self.more = len(rows) - len(self.rows)


Block = Paragraph | Output | CommandBlock | Bullets | Table


@dataclass
class Section:
    title: str
    blocks: list[Block]


def duration(seconds: float) -> str:
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"
