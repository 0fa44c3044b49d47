"""Run as a program on the login node: fills the caches, so that a compute node can run the job offline.

It installs the job as a rehearsal with nothing to compile. Only that shows what a source requires beyond
the lock.
"""

import sys
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from dsci.engine.core.log import Log
from dsci.engine.core.plan import Plan, make_plan
from dsci.engine.core.shell import open_shell
from dsci.engine.core.step import Step
from dsci.engine.lifecycle import claimed_workspace
from dsci.engine.prepare.toolchain.cuda import fetch_pinned_toolkit
from dsci.engine.steps import install_projects, prepare_virtualenv
from dsci.model.errors import Failure
from dsci.model.job import Needs, RunCommand
from dsci.model.options import parse_options
from dsci.project.project import Project
from dsci.remote.handover import as_handed_over
from dsci.store.system_errors import explain_system_error

T = TypeVar("T")


def fetch(plan: Plan) -> None:
    with (
        claimed_workspace(_with_nothing_to_compile(plan)) as light,
        open_shell(Log(light.workspace.temporary), plan.options.offline) as shell,
    ):
        prepared = prepare_virtualenv(light, shell, _perform)
        if light.installs_deepspeed:
            install_projects(prepared, _perform)
        if plan.needs_cuda_toolkit:
            # The login node's own toolkit says nothing of the compute nodes'.
            fetch_pinned_toolkit(plan, prepared.shell, prepared.virtualenv.inventory.torch_cuda)


def _with_nothing_to_compile(plan: Plan) -> Plan:
    companions = tuple(
        replace(companion, install=False, native=None) if companion.native else companion
        for companion in plan.job.companions
    )
    build = replace(plan.job.build, all_ops=False, target=None)
    job = replace(plan.job, needs=Needs(), build=build, companions=companions, diagnostics=())
    if plan.precompiles and not job.all_actions:
        # It is never started. Without its ops and without an action, the job would be refused as empty.
        job = replace(job, actions=(RunCommand("install", ("true",), needs_deepspeed=True),))
    options = replace(plan.options, ops=(), accelerator="cpu", install_only=True)
    return replace(plan, job=job, options=options)


def _perform(step: Step[T], independent: bool = False) -> T:
    return step.perform()


def main(name: str, *arguments: str) -> None:
    try:
        project = Project.find(Path.cwd())
        job = project.job(name)
        fetch(as_handed_over(make_plan(job, parse_options(job, arguments), project.typed_in, project)))
    except Failure as failure:
        sys.exit(f"{failure.cause.detail}\n{failure}".lstrip())
    except OSError as error:
        sys.exit(str(explain_system_error(error)))


if __name__ == "__main__":
    main(*sys.argv[1:])
