"""The commands that repeat a run, or only its failed tests."""

import shlex

from dsci.model.pytest_arguments import TAKES_VALUE
from dsci.model.record import Record
from dsci.report.junit import Case

MOST_TESTS = 20
MOST_FILES = 30
_LONGEST_ARGUMENT = 400


def repeat_command(record: Record) -> str:
    return _join(record.repeat, [], record.pytest_arguments) if record.repeat else ""


def failed_tests_command(record: Record, cases: list[Case]) -> str:
    """One line for each project with failures, since one project's tests mean nothing to another."""
    if not record.repeat:
        return ""
    projects = {phase.name: phase.project for phase in record.phases}
    failed: dict[str, list[Case]] = {}
    for case in cases:
        if case.outcome == "failed":
            failed.setdefault(projects[case.phase], []).append(case)
    return "\n".join(_command_for(record, tests) for tests in failed.values())


def without_option(command: list[str], option: str) -> list[str]:
    previous = ["", *command]
    return [word for before, word in zip(previous, command, strict=False) if option not in (before, word)]


def _command_for(record: Record, failed: list[Case]) -> str:
    # A shard would run only its share of the failed tests.
    command = without_option(without_option(record.repeat, "--phase"), "--shard")
    phases = [word for name in dict.fromkeys(case.phase for case in failed) for word in ("--phase", name)]
    tests = list(dict.fromkeys(case.id for case in failed))
    files = list(dict.fromkeys(test.partition("::")[0] for test in tests))
    for targets, most in ((tests, MOST_TESTS), (files, MOST_FILES)):
        if len(targets) <= most and all(map(_can_be_pasted, targets)):
            return _join(command, phases, [*_without_targets(record.pytest_arguments), *targets])
    return _join(command, phases, record.pytest_arguments)


def _can_be_pasted(target: str) -> bool:
    return 0 < len(target) <= _LONGEST_ARGUMENT and target.isprintable() and not target.startswith(("-", "@"))


def _without_targets(arguments: list[str]) -> list[str]:
    """Options stay: `-m nightly` may be why the tests were selected at all."""
    return [
        word
        for before, word in zip(["", *arguments], arguments, strict=False)
        if word.startswith("-")
        or before in TAKES_VALUE
        or not ("/" in word or ".py" in word or word in (".", "unit"))
    ]


def _join(command: list[str], options: list[str], pytest_arguments: list[str]) -> str:
    rest = [*options, *(["--", *pytest_arguments] if pytest_arguments else [])]
    if not rest and command[-1] == "--":
        command = command[:-1]
    if rest and command[0] == "nox" and "--" not in command:
        rest.insert(0, "--")
    # The empty quotes mean nothing to a shell, and keep GitHub's runner from seeing a command.
    return shlex.join([*command, *rest]).replace("##[", "##''[")
