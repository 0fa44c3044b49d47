"""The `dsci` command: `run` starts nox, `shell` a job's environment, and the rest are invoke tasks."""

import os
import sys

from dsci.host.package_data import PACKAGE

GATES = ("check_paths", "check_changes")
_OWN_COMMANDS = {
    "run": "Run a job: dsci run JOB [OPTIONS] [-- PYTEST ARGS]. Without a job, list them.",
    "shell": "A shell or one command in a job's environment: dsci shell JOB [OPTIONS] [-- COMMAND].",
}


def main() -> None:
    command, *arguments = sys.argv[1:] or ["--help"]
    if command == "run":
        _run(arguments)
    elif command == "shell":
        _shell(arguments)
    elif command == "bisect":
        from dsci.commands import bisect_job

        bisect_job.main(arguments)
    elif command in ("-h", "--help", "help") and not arguments:
        _help()
    else:
        _task()


def _task() -> None:
    from importlib.metadata import version

    from invoke.program import Program

    from dsci.commands.tasks import namespace

    Program(namespace=namespace, name="dsci", binary="dsci", version=version("deepspeed-ci")).run()


def _help() -> None:
    from dsci.commands.tasks import namespace

    tasks = {name: (task.__doc__ or "").strip().partition("\n")[0] for name, task in namespace.tasks.items()}
    commands = {**_OWN_COMMANDS, "report": tasks["report"], "doctor": tasks["doctor"], **tasks}
    width = max(map(len, commands)) + 2
    listing = "".join(f"\n  {name:{width}}{summary}" for name, summary in commands.items())
    print(f"Usage: dsci COMMAND ...\n\nCommands:{listing}\n")
    print("`dsci run JOB --help` and `dsci COMMAND --help` list the options.")


def _shell(arguments: list[str]) -> None:
    from dsci.commands.errors import plain_errors
    from dsci.commands.shell import open_job_shell

    if not arguments or arguments[0].startswith("-"):
        print(_OWN_COMMANDS["shell"])
        sys.exit(0 if arguments[:1] in (["-h"], ["--help"]) else 2)
    with plain_errors():
        sys.exit(open_job_shell(arguments[0], arguments[1:]))


def _run(arguments: list[str]) -> None:
    import nox

    from dsci.catalog import all_jobs, find_job
    from dsci.commands.errors import plain_errors
    from dsci.host.variables import anchor_paths

    if not arguments or arguments[0].startswith("-"):
        with plain_errors():
            listing = "".join(f"\n  {job.name:24}{job.summary}" for job in all_jobs())
        print(f"Usage: dsci run JOB [OPTIONS] [-- PYTEST ARGS]\n\nJobs:{listing}")
        sys.exit(0 if arguments[:1] in (["-h"], ["--help"]) else 2)
    name, *options = arguments
    with plain_errors():
        session = name if name in GATES else find_job(name).name
    anchor_paths(os.getcwd())
    # These would make nox choose other sessions, or another Python for this one.
    for variable in ("NOXSESSION", "NOXPYTHON", "NOXEXTRAPYTHON", "NOXFORCEPYTHON"):
        os.environ.pop(variable, None)
    sys.argv = ["dsci", "-f", str(PACKAGE / "commands" / "noxfile.py"), "-s", session, "--", *options]
    nox.main()
