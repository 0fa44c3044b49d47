"""The `dsci` command. A few commands take a job and its options, and the rest are invoke tasks."""

import gc
import sys
from itertools import takewhile
from pathlib import Path

from dsci.commands.errors import CANCELLED, plain_errors
from dsci.model.errors import Failure
from dsci.project.project import Project

_RUN_USAGE = "dsci run JOB [JOB ...] [OPTIONS] [-- PYTEST ARGS]"
_SUMMARIES = {
    "test": "Run tests of this checkout, with pytest's own arguments: dsci test [--watch] [PYTEST ARGS].",
    "run": f"Run jobs: {_RUN_USAGE}. Without a job, list them.",
    "shell": "A shell or one command in a job's environment: dsci shell JOB [OPTIONS] [-- COMMAND].",
    "python": "Print the path of an interpreter for your editor, with the job's packages.",
}
_OBJECTS_BETWEEN_COLLECTIONS = 100_000
_DAILY = ("test", "check", "report", "run", "affected", "bisect", "shell", "python", "stop")
_FOR_WORKFLOWS = ("update-issue", "propose-locks", "publish-map")


def main() -> None:
    # Looking for garbage among the imports would take a tenth of the start.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    if sys.argv[1:2] == ["help"]:
        sys.argv[1:] = [*sys.argv[2:3], "--help"]
    command, *arguments = sys.argv[1:] or ["--help"]
    if command in (*_SUMMARIES, "check"):
        try:
            with plain_errors():
                sys.exit(_job_command(command, arguments))
        except KeyboardInterrupt:
            sys.exit(CANCELLED)
        finally:
            # Or Python would look for garbage once more as it exits.
            gc.freeze()
    elif command == "bisect":
        from dsci.commands import bisect_job

        bisect_job.main(arguments)
    elif command in ("-h", "--help") and not arguments:
        _help()
    else:
        _task(command)


def _job_command(command: str, arguments: list[str]) -> int:
    """Each imports only what it needs, to start sooner."""
    project = Project.find(Path.cwd())
    if command == "test":
        from dsci.commands.test import run_tests

        return run_tests(project, arguments)
    if command == "check":
        from dsci.commands.check import check

        return check(project, arguments)
    if command == "python":
        from dsci.commands.shell import print_interpreter

        return print_interpreter(project, arguments)
    return (_run if command == "run" else _shell)(project, arguments)


def _run(project: Project, arguments: list[str]) -> int:
    from dsci.commands.gates import GATES

    names = list(takewhile(lambda word: not word.startswith("-"), arguments))
    if not names:
        width = max(len(job.name) for job in project.jobs) if project.jobs else 0
        listing = "".join(f"\n  {job.name:{width}}  {job.summary}" for job in project.jobs)
        print(f"Usage: {_RUN_USAGE}\n\nJobs:{listing}")
        return _exit_status_after_usage(arguments)
    if names[0] in GATES:
        GATES[names[0]](f"dsci run {names[0]}", arguments[1:], project.typed_in)
        return 0
    if tests := [name for name in names[1:] if "/" in name or ".py" in name]:
        raise Failure(
            f"{tests[0]} is no job.",
            f"Arguments for pytest go after --: {_RUN_USAGE}\n`dsci test` needs no --.",
        )

    from dsci.commands.run_jobs import run_jobs

    return run_jobs(project, names, arguments[len(names) :], "dsci")


def _shell(project: Project, arguments: list[str]) -> int:
    from dsci.commands.shell import open_job_shell

    if not arguments or arguments[0].startswith("-"):
        print(_SUMMARIES["shell"])
        return _exit_status_after_usage(arguments)
    return open_job_shell(project, arguments[0], arguments[1:])


def _exit_status_after_usage(arguments: list[str]) -> int:
    return 0 if arguments[:1] in (["-h"], ["--help"]) else 2


def _task(command: str) -> None:
    import difflib

    from dsci.commands.task_program import run_task
    from dsci.commands.tasks import namespace

    if not command.startswith("-") and command not in namespace:
        alike = difflib.get_close_matches(command, [*_SUMMARIES, *namespace.tasks], n=1)
        hint = "".join(f" Did you mean {name}?" for name in alike)
        sys.exit(f"There is no command {command!r}.{hint} `dsci --help` lists them.")
    with plain_errors():
        run_task()


def _help() -> None:
    from dsci.commands.tasks import namespace

    tasks = {name: (task.__doc__ or "").strip().partition("\n")[0] for name, task in namespace.tasks.items()}
    summaries = _SUMMARIES | tasks
    groups = {
        "Every day": _DAILY,
        "Setting up and maintaining": [name for name in summaries if name not in (*_DAILY, *_FOR_WORKFLOWS)],
        "Only for workflows": _FOR_WORKFLOWS,
    }
    width = max(map(len, summaries)) + 2
    print("Usage: dsci COMMAND ...")
    for title, names in groups.items():
        print(f"\n{title}:", *(f"  {name:{width}}{summaries[name]}" for name in names), sep="\n")
    print("\n`dsci run JOB --help` and `dsci COMMAND --help` list the options.")
