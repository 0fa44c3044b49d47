"""`dsci shell`: a shell, or one command, in a job's environment and test folder."""

import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import replace

from dsci.commands.run_jobs import plan_job
from dsci.engine.dry_run import dry_run
from dsci.engine.enter import enter
from dsci.model.options import split_at_dashes
from dsci.project.project import Project
from dsci.remote.shell import enter_container


def open_job_shell(project: Project, name: str, arguments: Sequence[str]) -> int:
    """Gives the command's exit status."""
    options, command = split_at_dashes(arguments)
    plan = plan_job(project, name, options, f"dsci shell {name} [OPTIONS] [-- COMMAND]")
    # An op is compiled when something loads it, unless --jit-ops names it.
    plan = replace(plan, options=replace(plan.options, jit_ops=plan.options.jit_ops or ()))
    if plan.options.dry_run:
        print(dry_run(plan))
        return 0
    if plan.options.is_remote:
        return enter_container(plan, command)
    # Standard output is the command's own.
    with redirect_stdout(sys.stderr):
        return enter(plan, command)
