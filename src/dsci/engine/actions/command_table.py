"""Finding the table in a command's output."""

import re
from collections.abc import Iterable

_CELL_BORDER = re.compile(r"(?<!\\)\|")
_RULE = re.compile(r":?-+:?")


def tagged_table(lines: Iterable[str], tag: str) -> list[list[str]]:
    """The header and rows of a Markdown table whose rows start with `tag`. A cell may span lines."""
    start = re.escape(tag) + r" *\|"
    found = re.findall(rf"(?ms)^{start}((?:(?!^{start}).)*?)(?<!\\)\| *$", "\n".join(lines))
    rows = [[" ".join(cell.replace(r"\|", "|").split()) for cell in _CELL_BORDER.split(row)] for row in found]
    return [row for row in rows if not all(map(_RULE.fullmatch, row))]
