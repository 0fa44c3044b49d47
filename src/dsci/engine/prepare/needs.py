"""What a job needs that a machine lacks."""

import os
import platform
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from dsci.accelerators.table import CPU, accelerator_named
from dsci.engine.core.plan import Plan
from dsci.engine.core.variables import scratch_root
from dsci.host.facts import shared_memory_gib, supports_direct_io
from dsci.model.record import Cause, Hardware

_REHEARSE = "Or rehearse it with --accelerator cpu."


def cxx_name(variables: Mapping[str, str]) -> str:
    """`CXX="ccache g++"` means g++: the build brings its own ccache."""
    return (variables.get("CXX", "").split() or ["c++"])[-1]


def missing_tools(plan: Plan, variables: Mapping[str, str]) -> Iterator[Cause]:
    """What even a rehearsal cannot do without."""
    path = variables.get("PATH")
    if platform.system() != "Linux":
        yield Cause("This is not Linux.", "Run the job on Linux.")
    if not shutil.which("git", path=path):
        yield Cause("git is not installed.", "Install it: apt install git, or dnf install git.")
    if plan.installs_deepspeed and not shutil.which(cxx_name(variables), path=path):
        yield Cause(
            f"There is no C++ compiler ({cxx_name(variables)}).",
            "Install g++: apt install g++, or dnf install gcc-c++.",
        )
    if (wheelhouse := plan.options.wheelhouse) and not wheelhouse.is_dir():
        yield Cause(f"The wheelhouse {wheelhouse} is not a folder.", "Fill one with `invoke wheelhouse`.")


def missing_needs(plan: Plan, hardware: Hardware, variables: Mapping[str, str]) -> Iterator[Cause]:
    needs = plan.job.needs
    kind = accelerator_named(needs.accelerator)
    if kind is not CPU and not kind.devices(hardware):
        yield Cause(
            f"There is no {kind.device}: {kind.probe[0]} shows none.",
            f"Use a machine that has one. {_REHEARSE}",
        )
    for program in needs.programs:
        if not shutil.which(program, path=variables.get("PATH")):
            yield Cause(f"{program} is not installed.", f"Install it: apt install {program}.")
    if (found := shared_memory_gib()) < needs.shared_memory_gib * 0.98:
        yield Cause(
            f"/dev/shm has {found:.1f} GiB, and the job needs {needs.shared_memory_gib}.",
            f"Enlarge it; in Docker, --shm-size {needs.shared_memory_gib}G.",
        )
    if needs.direct_io and not supports_direct_io(Path(scratch_root(plan))):
        yield Cause(
            f"The file system of {scratch_root(plan)} has no O_DIRECT.",
            "Set DSCI_SCRATCH to a folder on ext4 or XFS.",
        )
    for data in needs.data:
        folder = variables.get(data.variable)
        lacking = [name for name in data.entries if not folder or not os.path.exists(Path(folder, name))]
        if lacking:
            state = f"({folder}) lacks {', '.join(lacking)}" if folder else "is not set"
            yield Cause(f"{data.variable} {state}.", f"Set it to a folder with {', '.join(data.entries)}.")
