"""How a run was asked for, in a form that is the same on every machine."""

from dsci.model.job import DEEPSPEED
from dsci.model.record import Record

_LISTS = ("--ops", "--arch", "--jit-ops")
_PYTEST_SEED_AND_OUTPUTS = ("--randomly-seed", "--basetemp", "--junitxml", "--junit-xml", "--log-file")


def job_options(record: Record) -> dict[str, list[str]]:
    """Each option of the run with its sorted values. A switch has none."""
    options: dict[str, list[str]] = {}
    name = ""
    for word in record.repeat:
        if word.startswith("--") and word != "--":
            name = word
            options.setdefault(name, [])
        elif name:
            options[name] += word.lower().split(",") if name in _LISTS else [word]
    return {name: sorted(values) for name, values in options.items()}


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
