"""GitHub's path patterns. They look like globs, but `?` and `+` repeat the character before them."""

import re
from collections.abc import Sequence
from functools import cache

from dsci.model.errors import Failure

_TOKEN = re.compile(
    r"""
    (?P<folders>(?:^|(?<=/))\*\*/)
    | (?P<anything>\*\*+)
    | (?P<name>\*)
    | (?: \[(?P<choice>(?:[a-z]-[a-z]|[A-Z]-[A-Z]|[0-9]-[0-9]|[a-zA-Z0-9])+)\]
        | \\(?P<escaped>.)
        | (?P<plain>[^?+\[\\])
      ) (?P<repeat>[?+]?)
    | (?P<stray>.)
    """,
    re.VERBOSE | re.DOTALL,
)
# `**/` may also stand for no folder at all: `**/README.md` matches the one at the root.
_WILDCARDS = {"folders": "(?:.*/)?", "anything": ".*", "name": "[^/]*"}


def matches(patterns: Sequence[str], path: str) -> bool:
    """The last pattern that fits the path decides, and one that starts with `!` says no."""
    for pattern in reversed(patterns):
        if _compile(pattern.removeprefix("!")).fullmatch(path):
            return not pattern.startswith("!")
    return False


@cache
def _compile(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile("".join(map(_translate, _TOKEN.finditer(pattern))), re.DOTALL)
    except re.error as error:
        raise Failure(f"{pattern!r} is not a GitHub path pattern: {error.msg}.") from error


def _translate(token: re.Match[str]) -> str:
    if token["stray"]:
        raise re.error(f"{token['stray']!r} cannot stand at position {token.start() + 1}")
    if token.lastgroup in _WILDCARDS:
        return _WILDCARDS[token.lastgroup]
    character = f"[{token['choice']}]" if token["choice"] else re.escape(token["escaped"] or token["plain"])
    return character + token["repeat"]
