"""Reading the arguments that a user gives to pytest."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

# The options whose value may be the name of a file or folder.
TAKES_VALUE = frozenset(
    {"-k", "-m", "-c", "-p", "-o", "--ignore", "--ignore-glob", "--deselect", "--rootdir", "--basetemp"}
    | {"--confcutdir", "--junitxml", "--junit-xml", "--log-file", "--cov"}
)


def values_of(option: str, arguments: Sequence[str]) -> list[str]:
    """The values of a short option, written as `-m x`, `-mx` or `-m=x`."""
    return [
        argument if previous == option else argument.removeprefix(option).removeprefix("=")
        for previous, argument in zip(("", *arguments), arguments, strict=False)
        if previous == option or (argument.startswith(option) and argument != option)
    ]


_SHORT_WITH_VALUE = "kmcpornW"
_LISTING = {"--collect-only", "--collectonly", "--co", "--fixtures", "--funcargs", "--fixtures-per-test"}
_LISTING |= {"--markers", "--setup-plan", "--cache-show", "--help", "-h", "--version", "-V"}
_CHOOSING = {"-k", "-m", "--deselect", "--lf", "--last-failed"}
_ABOUT_OUTPUT = {"-v", "-r", "-l", "--verbose", "--showlocals", "--durations", "--tb", "--setup-show"}
_ABOUT_OUTPUT |= {"--log-cli-level", "--full-trace", "--setup-only"}


@dataclass(frozen=True)
class PytestArguments:
    """How the user wants pytest to run, apart from which tests."""

    # pytest's debugger needs the terminal.
    debugs: bool
    # Neither a worker nor a fork could show its prompt, or what a test prints.
    needs_one_process: bool
    only_lists: bool
    shows_output: bool
    chooses_tests: bool
    chooses_workers: bool
    repeats_failures: bool
    # 0 for no limit.
    most_failures: int


def manner_of(arguments: Sequence[str]) -> PytestArguments:
    given = dict(_options(arguments))
    debugs = bool({"--pdb", "--trace"} & given.keys())
    uncaptured = "-s" in given or given.get("--capture") in ("no", "tee-sys")
    only_lists = bool(_LISTING & given.keys())
    stops_at_once = {"-x", "--exitfirst", "--sw", "--stepwise"} & given.keys()
    limit = given.get("--maxfail", "")
    return PytestArguments(
        debugs=debugs,
        needs_one_process=debugs or uncaptured or only_lists,
        only_lists=only_lists,
        shows_output=uncaptured or only_lists or bool(_ABOUT_OUTPUT & given.keys()),
        chooses_tests=bool(_CHOOSING & given.keys()) or _names_a_test(arguments),
        chooses_workers=bool({"-n", "--numprocesses"} & given.keys()),
        repeats_failures=bool({"--lf", "--last-failed"} & given.keys()),
        most_failures=int(limit) if limit.isdecimal() else 1 if stops_at_once else 0,
    )


def _names_a_test(arguments: Sequence[str]) -> bool:
    """A bare word after an option may be that option's value."""
    return any(
        not (word.startswith("-") or previous in TAKES_VALUE)
        and ("/" in word or ".py" in word or not previous.startswith("-"))
        for previous, word in zip(("", *arguments), arguments, strict=False)
    )


def _options(arguments: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each option, with what would be its value if it takes one. `-xsv` is three."""
    for previous, word, following in zip(("", *arguments), arguments, (*arguments[1:], ""), strict=False):
        if previous in TAKES_VALUE:
            continue
        if word.startswith("--"):
            name, equals, value = word.partition("=")
            yield name, value if equals else following
        elif cluster := re.match(rf"-([^\W\d{_SHORT_WITH_VALUE}]*[{_SHORT_WITH_VALUE}]?)", word):
            yield from ((f"-{letter}", "") for letter in cluster[1])
