"""Which container engine runs an image."""

import os
import re
import shutil
from pathlib import Path

from dsci.engine.core.shell import Command, Shell
from dsci.model.errors import Failure
from dsci.remote.container.access import Access
from dsci.remote.container.apptainer import Apptainer, is_image_file
from dsci.remote.container.engine import Engine
from dsci.remote.container.oci import OciEngine

ENGINES = ("podman", "docker", "apptainer")
# Where podman looks for descriptions of devices.
CDI_FOLDERS = (Path("/etc/cdi"), Path("/var/run/cdi"))


def candidates(image: str, on_cluster: bool, access: Access) -> tuple[str, ...]:
    """In the order to try. One that seems unable still comes last, as it may be set up in another way."""
    named = os.environ.get("DSCI_CONTAINER_ENGINE", "").strip().lower()
    if named and named not in ENGINES:
        raise Failure(f"DSCI_CONTAINER_ENGINE is {named!r}.", f"Set it to one of {', '.join(ENGINES)}.")
    if is_image_file(image):
        return ("apptainer",)
    if named:
        return (named,)
    # Docker's daemon is outside a Slurm job's limits, and would hand out other jobs' GPUs.
    if on_cluster:
        return ("apptainer", "podman")
    return tuple(sorted(ENGINES, key=lambda name: not _reaches_the_devices(name, access)))


def _reaches_the_devices(engine: str, access: Access) -> bool:
    if access.needs_dockers_runtime:
        return engine == "docker"
    if not access.gpus or engine == "apptainer":
        return True
    if engine == "docker":
        return bool(shutil.which("nvidia-container-runtime-hook"))
    files = (file for folder in CDI_FOLDERS for file in folder.glob("*") if os.access(file, os.R_OK))
    return any(file.is_file() and b"nvidia.com/gpu" in file.read_bytes() for file in files)


def working_engine(shell: Shell, names: tuple[str, ...]) -> Engine:
    """The first that answers. Docker's client is often installed where no daemon runs."""
    complaints = []
    for name in names:
        if not shell.which(name):
            complaints.append(f"{name} is not installed.")
            continue
        question = [name, "--version"] if name == "apptainer" else [name, "info"]
        answer = shell.attempt(Command(question), timeout=60, listed=False)
        if not answer.ok:
            complaints.append(f"`{' '.join(question)}` {answer.outcome}: {' '.join(answer.lines[-2:])}")
        elif name == "apptainer":
            return Apptainer()
        else:
            # podman says "rootless: true", and Docker lists "rootless" among its security options.
            return OciEngine(name, bool(re.search(r"^\s*rootless(: true)?$", answer.text, re.MULTILINE)))
    raise Failure(
        f"No container engine works here. {' '.join(complaints)}",
        f"Install or start {' or '.join(names)}.",
    )
