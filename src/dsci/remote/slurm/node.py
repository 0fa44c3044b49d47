"""What runs on the compute node."""

import os
from collections.abc import Mapping, Sequence
from typing import NoReturn

from dsci.remote.place import Place


def become_job(place: Place, arguments: Sequence[str], added: Mapping[str, str]) -> NoReturn:
    """Take the place of submitit's process, which would ignore SIGTERM and requeue a preempted job."""
    # With these, DeepSpeed's launcher and other libraries behave otherwise than on a runner.
    slurms = ("SLURM", "SUBMITIT_")
    outer = {name: value for name, value in os.environ.items() if not name.startswith(slurms)}
    place.arrive()
    start = place.start_python(arguments, added, outer)
    os.chdir(start.cwd)
    os.execvpe(start.arguments[0], start.arguments, start.variables)
