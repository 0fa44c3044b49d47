"""The `dsci` command: `run`, `shell` and `bisect` take a job and its options. The rest are invoke tasks."""

import sys
from itertools import takewhile
from pathlib import Path

from dsci.commands.errors import CANCELLED, plain_errors
from dsci.model.errors import Failure

_RUN_USAGE = "dsci run JOB [JOB ...] [OPTIONS] [-- PYTEST ARGS]"
_JOB_COMMANDS = {
    "run": f"Run jobs: {_RUN_USAGE}. Without a job, list them.",
    "shell": "A shell or one command in a job's environment: dsci shell JOB [OPTIONS] [-- COMMAND].",
}


def main() -> None:
    command, *arguments = sys.argv[1:] or ["--help"]
    if command in _JOB_COMMANDS:
        try:
            with plain_errors():
                sys.exit(_run(arguments) if command == "run" else _shell(arguments))
        except KeyboardInterrupt:
            sys.exit(CANCELLED)
    elif command == "bisect":
        from dsci.commands import bisect_job

        bisect_job.main(arguments)
    elif command in ("-h", "--help", "help") and not arguments:
        _help()
    else:
        _task()


def _run(arguments: list[str]) -> int:
    from dsci.commands.gates import GATES
    from dsci.project.project import Project

    project = Project.find(Path.cwd())
    names = list(takewhile(lambda word: not word.startswith("-"), arguments))
    if not names:
        listing = "".join(f"\n  {job.name:24}{job.summary}" for job in project.jobs)
        print(f"Usage: {_RUN_USAGE}\n\nJobs:{listing}")
        return _exit_status_after_usage(arguments)
    if names[0] in GATES:
        GATES[names[0]](f"dsci run {names[0]}", arguments[1:], project.typed_in)
        return 0
    if tests := [name for name in names[1:] if "/" in name or ".py" in name]:
        raise Failure(f"{tests[0]} is no job.", f"Arguments for pytest go after --: {_RUN_USAGE}")

    from dsci.commands.run_jobs import run_jobs

    return run_jobs(project, names, arguments[len(names) :], "dsci")


def _shell(arguments: list[str]) -> int:
    from dsci.commands.shell import open_job_shell
    from dsci.project.project import Project

    if not arguments or arguments[0].startswith("-"):
        print(_JOB_COMMANDS["shell"])
        return _exit_status_after_usage(arguments)
    return open_job_shell(Project.find(Path.cwd()), arguments[0], arguments[1:])


def _exit_status_after_usage(arguments: list[str]) -> int:
    return 0 if arguments[:1] in (["-h"], ["--help"]) else 2


def _task() -> None:
    from importlib.metadata import version

    from invoke.program import Program

    from dsci.commands.tasks import namespace

    Program(namespace=namespace, name="dsci", binary="dsci", version=version("deepspeed-ci")).run()


def _help() -> None:
    from dsci.commands.tasks import namespace

    tasks = {name: (task.__doc__ or "").strip().partition("\n")[0] for name, task in namespace.tasks.items()}
    commands = {**_JOB_COMMANDS, "report": tasks["report"], "doctor": tasks["doctor"], **tasks}
    width = max(map(len, commands)) + 2
    listing = "".join(f"\n  {name:{width}}{summary}" for name, summary in commands.items())
    print(f"Usage: dsci COMMAND ...\n\nCommands:{listing}\n")
    print("`dsci run JOB --help` and `dsci COMMAND --help` list the options.")
