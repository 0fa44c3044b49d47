"""`dsci shell`: preparing a job for a command of the user's own. That is no run, so it has no record."""

import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from dsci.engine.actions.testing.command import variables_of_ranks
from dsci.engine.core.log import Log
from dsci.engine.core.plan import Plan
from dsci.engine.core.shell import Command, open_shell
from dsci.engine.core.step import Step
from dsci.engine.lifecycle import claimed_workspace
from dsci.engine.prepare.packages.uv import uv
from dsci.engine.prepare.prepared import Prepared
from dsci.engine.prepare.projects.jit import PrepareJitOps
from dsci.engine.steps import install_projects, prepare_virtualenv
from dsci.host import console
from dsci.host.files import empty_folder
from dsci.model.errors import Failure
from dsci.model.job import DEEPSPEED

T = TypeVar("T")
_PIP = """#!/bin/sh
case $1 in list|show|freeze|check) exec {uv} "$@";; esac
echo {refusal} >&2
exit 1
"""


@contextmanager
def prepared_without_a_run(plan: Plan) -> Iterator[Prepared]:
    with claimed_workspace(plan) as plan:
        log = Log(plan.workspace.temporary)
        log.verbose = plan.options.verbose
        with open_shell(log, plan.options.offline, plan.workspace.root) as shell:
            prepared = prepare_virtualenv(plan, shell, _perform)
            if plan.installs_deepspeed:
                prepared = _perform(PrepareJitOps(install_projects(prepared, _perform)))
            yield prepared


def enter(plan: Plan, arguments: Sequence[str]) -> int:
    """Without arguments, start the user's shell. Gives the exit status as a shell would."""
    with prepared_without_a_run(plan) as prepared:
        plan = prepared.plan
        project, folder = next(((phase.project, phase.folder) for phase in plan.phases), (DEEPSPEED, ""))
        variables = {**variables_of_ranks(prepared, workers=0), **dict(plan.options.variables)}
        variables |= prepared.shell.prepended("PATH", _folder_with_pip(plan))
        command = Command(
            arguments or [os.environ.get("SHELL") or "sh"],
            plan.workspace.tree(project) / folder,
            variables,
        )
        program = str(command.arguments[0])
        if "/" not in program and not prepared.shell.with_variables(variables).which(program):
            raise Failure(f"{plan.job.name} has no program {program!r}.")
        if not arguments:
            prepared.shell.log.tell(
                f"This is a copy of {plan.source}, and the next run undoes any edit to it. `exit` leaves."
            )
        status = prepared.shell.attach(command).outcome.status
    return status if status >= 0 else 128 - status


def _folder_with_pip(plan: Plan) -> Path:
    """The job's virtualenv has no pip, so the user's own would answer, and install elsewhere."""
    folder = empty_folder(plan.workspace.temporary / "programs")
    refusal = (
        f"The next run would undo any change to the packages of {plan.job.name}. "
        f"For one more, leave and type: dsci shell {plan.job.name} --with NAME"
    )
    for name in ("pip", "pip3", f"pip{plan.python}"):
        (folder / name).write_text(
            _PIP.format(uv=shlex.join(map(str, uv("pip"))), refusal=shlex.quote(refusal))
        )
        (folder / name).chmod(0o755)
    return folder


def _perform(step: Step[T], independent: bool = False) -> T:
    with console.progress(step.name):
        return step.perform()
