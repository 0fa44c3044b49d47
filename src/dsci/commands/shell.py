"""`dsci shell`: a shell, or one command, in a job's environment and test folder."""

import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path

from dsci.engine.core.plan import make_plan
from dsci.engine.dry_run import dry_run
from dsci.engine.enter import enter
from dsci.host.variables import anchor_paths
from dsci.model.options import parse_options
from dsci.project.project import Project
from dsci.remote.handover import as_handed_over
from dsci.remote.shell import enter_container


def open_job_shell(name: str, arguments: Sequence[str]) -> int:
    """Gives the command's exit status."""
    project = Project.find(Path.cwd())
    job, words = project.job(name), list(arguments)
    anchor_paths(os.getcwd(), [data.variable for data in job.needs.data])
    split = words.index("--") if "--" in words else len(words)
    options, command = parse_options(job, words[:split]), words[split + 1 :]
    # An op is compiled when something loads it, unless --jit-ops names it.
    plan = make_plan(job, replace(options, jit_ops=options.jit_ops or ()), project.typed_in, project)
    if options.dry_run:
        print(dry_run(plan))
        return 0
    if options.is_remote:
        return enter_container(plan, command)
    # Standard output is the command's own.
    with redirect_stdout(sys.stderr):
        return enter(as_handed_over(plan), command)
