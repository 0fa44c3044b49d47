"""From `--container` to an image that has the job's system packages and a driver."""

import os
import shlex
import shutil
from collections.abc import Iterator
from dataclasses import replace

from dsci.engine.core.plan import Plan
from dsci.engine.core.shell import Shell
from dsci.engine.prepare.machine import probe
from dsci.engine.prepare.needs import missing_devices
from dsci.host.secrets import Redactor
from dsci.model.errors import Failure
from dsci.remote.container.access import Access, access_for, make_writable_folders
from dsci.remote.container.apptainer import Apptainer, is_image_file
from dsci.remote.container.choice import candidates, working_engine
from dsci.remote.container.container import JobContainer
from dsci.remote.container.driver import driver_folder, provide_driver
from dsci.remote.container.engine import Image
from dsci.remote.container.oci import OciEngine
from dsci.remote.handover import DSCI, job_arguments

# Prints those of its arguments that are neither a program nor an installed package.
_LIST_MISSING = (
    'for name; do command -v "$name" >/dev/null || '
    "dpkg-query --show --showformat='${db:Status-Status}' \"$name\" 2>/dev/null | grep -qx installed || "
    'echo "lacks $name"; done'
)


def prepare_container(plan: Plan, shell: Shell) -> JobContainer:
    log, on_cluster = shell.log, plan.options.slurm is not None
    name, access = _image_name(plan), access_for(plan)
    if plan.runs_on.device and not on_cluster:
        refuse_without_devices(plan, shell, access)
    engine = working_engine(shell, candidates(name, on_cluster, access))
    image = engine.obtain(plan.home, shell, name)
    log.findings.toolchain |= {"image": f"{image.name}@{image.digest}", "container engine": engine.program}
    log.note(f"In the image {image.name}@{image.digest}, through {engine.program}.")
    log.conclude(f"{image.name}, through {engine.program}")
    if access.docker_options and isinstance(engine, Apptainer):
        log.note(f"Apptainer goes without the workflow's {' '.join(access.docker_options)}.")
    make_writable_folders(access)
    container = JobContainer(engine, image, access, driver_folder(plan, image.digest))
    if missing := _missing_packages(plan, shell, container):
        image = _with_packages(plan, shell, container, missing)
        log.note(f"Added to the image, as the workflow does: {', '.join(missing)}.")
    if on_cluster:
        image = engine.share_with_nodes(plan.home, shell, image)
    container = replace(container, image=image)
    provide_driver(plan, shell, container)
    return container


def refuse_without_devices(plan: Plan, shell: Shell, access: Access) -> None:
    """Before gigabytes are pulled. Of the vendors' programs, only NVIDIA's must be on the host.

    For the others the device files are enough, and the job asks the image's own program once it has started.
    """
    files = [device.partition(":")[0] for device in access.devices] or plan.runs_on.files
    absent = [file for file in files if not os.path.exists(file)]
    if files and not absent and not access.gpus:
        return
    for cause in missing_devices(plan, probe(shell)):
        if absent and not shell.which(plan.runs_on.probe[0]):
            raise Failure(f"There is no {plan.runs_on.device}: this machine has no {absent[0]}.", cause.cure)
        raise Failure(cause.message, cause.cure)


def describe_container(plan: Plan) -> Iterator[str]:
    name = _image_name(plan)
    programs = candidates(name, plan.options.slurm is not None, access_for(plan))
    program = next(filter(shutil.which, programs), programs[0])
    is_rootless = program == "podman" and os.getuid() != 0
    engine = Apptainer() if program == "apptainer" else OciEngine(program, is_rootless)
    image = Image(name, "<digest>", name)
    container = JobContainer(engine, image, access_for(plan), plan.home.toolchains / "driver-<image>")
    start = container.start_python([*DSCI, "run", *job_arguments(plan)], {}, os.environ)
    yield "==> container"
    yield f"    Adds whichever of {', '.join(_packages(plan))} the image lacks, and deepspeed-ci."
    yield f"    $ {Redactor(os.environ).text(shlex.join(start.arguments))}\n"


def _image_name(plan: Plan) -> str:
    workflows = plan.job.container_for(plan.stack, plan.python)
    name = plan.options.container or (workflows.image if workflows else "")
    return os.path.abspath(plan.project.typed_in / os.path.expanduser(name)) if is_image_file(name) else name


def _packages(plan: Plan) -> list[str]:
    """A runner has a compiler where the workflow names no image."""
    compiler = ["g++"] if plan.installs_deepspeed else []
    return sorted({"git", *compiler, *plan.job.workflow.system_packages})


def _missing_packages(plan: Plan, shell: Shell, container: JobContainer) -> list[str]:
    finished = container.attempt(shell, ["sh", "-c", _LIST_MISSING, "sh", *_packages(plan)])
    if not finished.ok:
        # Apptainer follows its complaint with pages of help.
        raise Failure(
            f"Starting {container.image.name} with {container.engine.program} {finished.outcome}.",
            detail="\n".join(finished.lines[:10]),
        )
    return [line.removeprefix("lacks ") for line in finished.lines if line.startswith("lacks ")]


def _with_packages(plan: Plan, shell: Shell, container: JobContainer, packages: list[str]) -> Image:
    try:
        return container.engine.with_packages(plan.home, shell, container.image, packages)
    except Failure as failure:
        raise Failure(
            f"{container.image.name} lacks {', '.join(packages)}. {failure.cause.message}",
            "Name an image that has them. Adding them takes apt-get and a network.",
            detail=failure.cause.detail,
        ) from failure
