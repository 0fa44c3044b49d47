"""`dsci shell --container`."""

import os
import secrets
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path

from dsci.engine.core.log import Log
from dsci.engine.core.plan import Plan
from dsci.engine.core.shell import open_shell
from dsci.model.errors import Failure
from dsci.remote.container.prepare import prepare_container
from dsci.remote.handover import DSCI, job_arguments


def enter_container(plan: Plan, command: Sequence[str]) -> int:
    """Gives the command's exit status."""
    if plan.options.slurm is not None:
        raise Failure("A Slurm job has no terminal for a shell.", "Start `dsci shell` inside `srun --pty`.")
    plan.home.check()
    log = Log(Path("/"))
    log.verbose = plan.options.verbose
    with open_shell(log, plan.options.offline) as shell:
        # Standard output is the command's own.
        with redirect_stdout(sys.stderr):
            container = replace(prepare_container(plan, shell), name=f"dsci-{secrets.token_hex(6)}")
        arguments = [*DSCI, "shell", *job_arguments(plan), "--", *command]
        start = container.start_python(arguments, {"SHELL": "bash"}, os.environ)
        # Ctrl-C is the command's to answer.
        before = signal.signal(signal.SIGINT, lambda *_: None)
        try:
            return subprocess.call(start.arguments, cwd=start.cwd, env=start.variables)
        finally:
            container.engine.remove(container.name)
            signal.signal(signal.SIGINT, before)
