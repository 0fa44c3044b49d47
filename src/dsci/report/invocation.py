"""How a run was asked for, in a form that is the same on every machine."""

from dsci.model.job import DEEPSPEED
from dsci.model.options import Options
from dsci.model.record import Record

_LISTS = ("--ops", "--arch", "--jit-ops")
_PYTEST_SEED_AND_OUTPUTS = ("--randomly-seed", "--basetemp", "--junitxml", "--junit-xml", "--log-file")


def comparable_options(options: Options) -> dict[str, list[str]]:
    """Each flag that was given, with its sorted values. A switch has none."""
    values: dict[str, list[str]] = {}
    for flag, words in options.by_flag():
        values.setdefault(flag, []).extend(words[0].lower().split(",") if flag in _LISTS else words)
    return {flag: sorted(words) for flag, words in values.items()}


def chosen_parts(options: Options) -> list[list[str] | None]:
    """The phases, ops and architectures that a run was limited to. Stored histories hold a digest of this."""
    given = comparable_options(options)
    return [given.get(flag) for flag in ("--phase", "--ops", "--arch")]


def portable_pytest_arguments(record: Record) -> list[str]:
    """The run's pytest arguments, less the seed, the places of output and the checkout's path."""
    source = record.revisions.get(DEEPSPEED)
    checkout = f"{source.origin}/" if source and source.origin.startswith("/") else ""
    arguments = record.pytest_arguments
    return [
        argument.replace(checkout, "")
        for previous, argument in zip(["", *arguments], arguments, strict=False)
        if previous not in _PYTEST_SEED_AND_OUTPUTS
        and argument.partition("=")[0] not in _PYTEST_SEED_AND_OUTPUTS
    ]
