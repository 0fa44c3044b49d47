"""The lines of `invoke doctor` about `--container` and `--slurm`."""

import shutil
from collections.abc import Iterator

from dsci.remote.container.choice import ENGINES
from dsci.remote.slurm.submission import slurm_lacks


def diagnose_remote() -> Iterator[str]:
    """Only what is installed: a daemon or a controller that is down can take a minute to say so."""
    engines = ", ".join(filter(shutil.which, ENGINES))
    found = f"installed: {engines}" if engines else f"None of {', '.join(ENGINES)} is installed."
    lacks = " ".join(f"{cause.message} {cause.cure}" for cause in slurm_lacks())
    yield "\nElsewhere"
    yield f"  {'--container':16}{found}"
    yield f"  {'--slurm':16}{lacks or 'installed: sbatch, submitit'}"
