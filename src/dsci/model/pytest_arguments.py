"""Reading the arguments that a user gives to pytest."""

from collections.abc import Sequence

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
