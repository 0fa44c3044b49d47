"""The `dsci` command: `run` starts nox, and everything else is an invoke task."""

import os
import sys
from importlib.metadata import version

from dsci.host.package_data import PACKAGE

GATES = ("check_paths", "check_changes")


def main() -> None:
    if sys.argv[1:2] == ["run"]:
        _run(sys.argv[2:])
        return
    from invoke.program import Program

    from dsci.commands.tasks import namespace

    Program(namespace=namespace, name="dsci", binary="dsci", version=version("deepspeed-ci")).run()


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
