"""The report in GitHub's Markdown."""

import re

from dsci.report.outline import Block, Bullets, CommandBlock, Output, Paragraph, Table
from dsci.report.plain import without_commands
from dsci.report.sections import headline, lead, sections
from dsci.report.summary import Summary

# An issue's body may have 65,536 characters, which is far less than a step summary's 1 MiB.
MOST_BYTES = 60_000
_ROWS = 20
_CUT = "Some parts did not fit here. The run's report.html has them."
# An underscore inside a word, as in most test names, is not markup.
_MARKUP = re.compile(
    r"[\\`*\[\]<>|~&$#]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|:(?=//|[\w+-]+:(?!:))(?<!::)|(?<=www)\."
)
_NUMBERED = re.compile(r"^(\d+)([.)])(?= |$)")
_MENTION = re.compile(r"(?:@[A-Za-z0-9-]+)+")


def render_markdown(summary: Summary) -> str:
    parts = [f"## {_escape(headline(summary))}", *map(markdown_block, lead(summary))]
    for section in sections(summary, _ROWS):
        parts += [f"### {section.title}", *map(markdown_block, section.blocks)]
    kept, room = [], MOST_BYTES - len(_CUT) - 2
    for part in map(without_commands, parts):
        if (size := len(part.encode()) + 2) <= room:
            kept.append(part)
            room -= size
    return "\n\n".join(kept if len(kept) == len(parts) else [*kept, _CUT]) + "\n"


def markdown_block(block: Block) -> str:
    match block:
        case Paragraph():
            return f"**{_escape(block.text)}**" if block.strong and block.text else _escape(block.text)
        case Output():
            return _fenced(block.text, "text")
        case CommandBlock():
            return f"{block.label}:\n\n{_fenced(block.text, 'sh')}"
        case Bullets():
            lines = [f"- {_escape(item)}" for item in block.items]
        case Table():
            rows = [block.header, ["---"] * len(block.header), *([*map(_escape, row)] for row in block.rows)]
            lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join([*lines, "", f"and {block.more:,} more"] if block.more else lines)


def _escape(text: str) -> str:
    escaped = _NUMBERED.sub(r"\1\\\2", _MARKUP.sub(r"\\\g<0>", text))
    # In an issue, "@name" would notify someone.
    return _MENTION.sub(r"`\g<0>`", escaped)


def _fenced(text: str, language: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"
