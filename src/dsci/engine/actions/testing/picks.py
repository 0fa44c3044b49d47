"""A phase's own `-k`."""

from collections.abc import Iterable, Sequence

from dsci.model.job import Phase
from dsci.model.pytest_arguments import values_of


def keyword_arguments(phase: Phase, typed: Sequence[str]) -> list[str]:
    """They go after the user's arguments, as the last -k is the only one that counts."""
    if not phase.picks:
        return []
    own = " or ".join(
        f"({pick.file} and ({pick.tests}))" if pick.tests else pick.file for pick in phase.picks
    )
    users = "".join(values_of("-k", typed)[-1:]).strip()
    return ["-k", f"({own}) and ({users})" if users else own]


def idle_picks(phase: Phase, files: Iterable[str]) -> list[str]:
    """A note for each pick that chose no test, of which pytest says nothing."""
    names = tuple(files)
    return [
        f"{phase.name} picks {pick.tests or 'all tests'} from {pick.file}, and found none."
        for pick in phase.picks
        if not any(name.endswith(pick.file) for name in names)
    ]
