"""`dsci shell`: preparing a job for a command of the user's own. That is no run, so it has no record."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from dsci.engine.actions.testing.command import variables_of_ranks
from dsci.engine.core.log import Log
from dsci.engine.core.plan import Plan
from dsci.engine.core.shell import Command, open_shell
from dsci.engine.core.step import Step
from dsci.engine.lifecycle import claimed_workspace
from dsci.engine.prepare.prepared import Prepared
from dsci.engine.prepare.projects.jit import PrepareJitOps
from dsci.engine.steps import install_projects, prepare_virtualenv
from dsci.host import console
from dsci.model.errors import Failure
from dsci.model.job import DEEPSPEED

T = TypeVar("T")


@contextmanager
def prepared_without_a_run(plan: Plan) -> Iterator[Prepared]:
    with claimed_workspace(plan) as plan:
        log = Log(plan.workspace.temporary)
        log.verbose = plan.options.verbose
        with open_shell(log, plan.options.offline) as shell:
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


def _perform(step: Step[T], independent: bool = False) -> T:
    with console.progress(step.name):
        return step.perform()
