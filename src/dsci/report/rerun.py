"""The commands that repeat a run, or only its failed tests."""

import shlex
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from dsci.host.actions import in_actions
from dsci.model.case import Case
from dsci.model.pytest_arguments import TEST, PytestArguments
from dsci.model.record import PASSES_ALONE, Record
from dsci.store.runs import load_record, order_file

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
    return "\n".join(line for tests in failed.values() for line in _commands_for(record, tests))


def same_order_command(record: Record, cases: list[Case]) -> str:
    """One line for each run or shard with failures. Its workers run the same tests as they did then."""
    phases: dict[Path, list[str]] = {}
    for case in cases:
        if case.outcome == "failed" and case.run_folder and record.repeat:
            phases.setdefault(case.run_folder, []).append(case.phase)
    lines = []
    for folder, names in phases.items():
        kept = [name for name in dict.fromkeys(names) if order_file(folder, name).is_file()]
        if kept:
            named = as_artifact(record.job, load_record(folder).shard) if in_actions() else folder
            options = [*_phase_options(kept), "--replay", str(named)]
            lines.append(_join(_unnarrowed(record), options, record.pytest_arguments))
    return "\n".join(lines)


def as_artifact(job: str, shard: str) -> Path:
    """The folder that `gh run download` makes of a workflow's run. Nobody else has the runner's own."""
    return Path(f"run-{job}-{shard.partition('/')[0] or 0}")


def _commands_for(record: Record, failed: list[Case]) -> list[str]:
    # Naming a test that passes alone would not repeat its failure.
    in_order = same_order_command(record, [case for case in failed if case.second_try == PASSES_ALONE])
    by_name = [case for case in failed if not (in_order and case.second_try == PASSES_ALONE)]
    return [*([_command_naming(record, by_name)] if by_name else []), *in_order.splitlines()]


def _unnarrowed(record: Record) -> list[str]:
    """A shard or a replay would run only its share of the failed tests."""
    options = replace(record.options, phases=(), shard=None, shards=0, replay=None, failed=False)
    return record.command_with(options)


def _phase_options(names: Iterable[str]) -> list[str]:
    return [word for name in dict.fromkeys(names) for word in ("--phase", name)]


def _command_naming(record: Record, failed: list[Case]) -> str:
    command, phases = _unnarrowed(record), _phase_options(case.phase for case in failed)
    tests = list(dict.fromkeys(case.id for case in failed))
    files = list(dict.fromkeys(test.partition("::")[0] for test in tests))
    for targets, most in ((tests, MOST_TESTS), (files, MOST_FILES)):
        if len(targets) <= most and all(map(_can_be_pasted, targets)):
            return _join(command, phases, [*without_targets(record.pytest_arguments), *targets])
    return _join(command, phases, record.pytest_arguments)


def _can_be_pasted(target: str) -> bool:
    return 0 < len(target) <= _LONGEST_ARGUMENT and target.isprintable() and not target.startswith(("-", "@"))


def without_targets(arguments: list[str]) -> list[str]:
    """Options stay: `-m nightly` may be why the tests were selected at all."""
    return PytestArguments.parse(arguments).without(TEST).words


def _join(command: list[str], options: list[str], pytest_arguments: list[str]) -> str:
    # Whoever pastes the command wants the result, and may have no terminal for a debugger.
    pytest_arguments = PytestArguments.parse(pytest_arguments).without("--pdb", "--trace").words
    rest = [*options, *(["--", *pytest_arguments] if pytest_arguments else [])]
    if not rest and command[-1] == "--":
        command = command[:-1]
    if rest and command[0] == "nox" and "--" not in command:
        rest.insert(0, "--")
    # The empty quotes mean nothing to a shell, and keep GitHub's runner from seeing a command.
    return shlex.join([*command, *rest]).replace("##[", "##''[")
