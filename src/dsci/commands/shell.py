"""`dsci shell` and `dsci python`: a job's environment for a command of the user's own, or for an editor."""

import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import replace

from dsci.commands.run_jobs import plan_job
from dsci.commands.test import ranks_by_default, sort_words
from dsci.engine.core.plan import Plan
from dsci.engine.dry_run import dry_run
from dsci.engine.editor import interpreter_for_editors
from dsci.engine.enter import enter
from dsci.model.errors import UsageError
from dsci.model.options import parse_options, split_at_dashes
from dsci.project.project import Project
from dsci.remote.shell import enter_container


def open_job_shell(project: Project, name: str, arguments: Sequence[str]) -> int:
    """Gives the command's exit status."""
    options, command = split_at_dashes(arguments)
    plan = _plan(project, name, options, f"dsci shell {name} [OPTIONS] [-- COMMAND]")
    if plan.options.dry_run:
        print(dry_run(plan))
        return 0
    if plan.options.is_remote:
        return enter_container(plan, command)
    # Standard output is the command's own.
    with redirect_stdout(sys.stderr):
        return enter(plan, command)


def print_interpreter(project: Project, arguments: Sequence[str]) -> int:
    typed, usage = sort_words(arguments), "dsci python [--job JOB] [OPTIONS]"
    if typed.for_pytest or typed.watch:
        raise UsageError(f"Usage: {usage}", "It prints a path. To run something: $(dsci python) -m pytest")
    job = project.job(typed.job)
    ranks = ranks_by_default(job, parse_options(job, typed.options, usage))
    plan = _plan(project, job.name, [*ranks, *typed.options], usage)
    if plan.options.dry_run:
        print(dry_run(plan))
        return 0
    with redirect_stdout(sys.stderr):
        path = interpreter_for_editors(plan)
    print(path)
    return 0


def _plan(project: Project, name: str, options: Sequence[str], usage: str) -> Plan:
    plan = plan_job(project, name, options, usage)
    # An op is compiled when something loads it, unless --jit-ops names it.
    return replace(plan, options=replace(plan.options, jit_ops=plan.options.jit_ops or ()))
