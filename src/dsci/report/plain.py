"""Keeping what tests and tools wrote from acting on a terminal or on GitHub's runner."""

import re

_ESCAPE_CODES = re.compile(
    # pytest writes the escape character to JUnit files as "#x1B".
    r"(?:\x1b|#x1B)(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))"
)
# Control characters, those that reverse the text's direction, and halves of characters.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_LEADING_COLONS = re.compile(r"^([^\S\n]*)::", re.MULTILINE)


def plain(text: str) -> str:
    """Drop colour codes, and spell out every other control character but tab and newline."""
    if text.isprintable() and "#x1B" not in text:
        return text
    text = _ESCAPE_CODES.sub("", text).replace("\r\n", "\n").replace("\r", "\n")
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def one_line(text: str, limit: int = 500) -> str:
    line = plain(text[: limit * 4]).replace("\n", " ").replace("\t", " ").strip()
    return line if len(line) <= limit else line[: limit - 3] + "..."


def last_lines(text: str, count: int, width: int = 300) -> str:
    lines = plain(text).rstrip().split("\n")[-count:]
    return "\n".join(line if len(line) <= width else line[: width - 3] + "..." for line in lines).strip("\n")


def without_commands(text: str) -> str:
    """The runner obeys `::` at the start of a line, and its older `##[` anywhere in one."""
    return _LEADING_COLONS.sub(r"\1\\::", text).replace("##[", "##\\[")
