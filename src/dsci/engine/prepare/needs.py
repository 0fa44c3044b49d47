"""What a job needs that a machine lacks."""

import os
import shutil
import sysconfig
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from dsci.accelerators.table import CPU, accelerator_named
from dsci.engine.core.plan import OWN_PYTHON, Plan, workers_for
from dsci.engine.core.variables import scratch_root
from dsci.engine.prepare.compilers import compiler_name, cxx_name, find_compiler
from dsci.host.capacity import most_open_files, usable_cores
from dsci.host.facts import (
    folder_problem,
    free_shared_memory_mib,
    shared_memory_gib,
    supports_direct_io,
    temporary_folder,
)
from dsci.host.shared_memory import RANK_MIB
from dsci.model.record import Cause, Hardware
from dsci.model.source import Checkout

# uv and the unpacking of toolchains hold hundreds at once.
FEWEST_OPEN_FILES = 256
_SPECIAL_TO_A_SHELL = frozenset("()<>|&;$`\\'\"")
_REHEARSE = "Or rehearse it with --accelerator cpu."


@dataclass(frozen=True)
class Probed:
    hardware: Hardware
    # By the name of a vendor's program: how it failed, in its own words.
    complaints: Mapping[str, str] = field(default_factory=dict)


def missing_tools(plan: Plan, variables: Mapping[str, str]) -> Iterator[Cause]:
    """What even a rehearsal cannot do without."""
    if not shutil.which("git", path=variables.get("PATH")):
        yield Cause("git is not installed.", "Install it: apt install git, or dnf install git.")
    if plan.installs_deepspeed:
        yield from _missing_compilers(variables)
        yield from _missing_headers(plan)
    if (wheelhouse := plan.options.wheelhouse) and not wheelhouse.is_dir():
        yield Cause(f"The wheelhouse {wheelhouse} is not a folder.", "Fill one with `dsci wheelhouse`.")
    if (limit := most_open_files()) < FEWEST_OPEN_FILES:
        yield Cause(
            f"A process may have only {limit} open files here, and a job needs {FEWEST_OPEN_FILES}.",
            "Start a shell in which `ulimit -n` is at least that; in Docker, --ulimit nofile=1024.",
        )
    if (scratch := variables.get("DSCI_SCRATCH")) and plan.phases:
        problem = folder_problem(Path(scratch)) if os.path.isdir(scratch) else "is not a folder"
        if problem:
            yield Cause(f"DSCI_SCRATCH ({scratch}) {problem}.", "Set it to a folder that you can write to.")
    if (cache := variables.get("UV_CACHE_DIR")) and (problem := folder_problem(Path(cache))):
        yield Cause(f"UV_CACHE_DIR ({cache}) {problem}.", "Set it to another folder, or unset it.")
    if not temporary_folder():
        yield Cause("No folder for temporary files can be written.", "Set TMPDIR to one that can.")
    if plan.phases and (special := sorted(_SPECIAL_TO_A_SHELL & set(str(plan.home.root)))):
        yield Cause(
            f"DSCI_HOME has {' '.join(special)} in its path, which torch's JIT builds do not quote.",
            "Set DSCI_HOME to another folder.",
        )
    yield from _missing_room_for_ranks(plan)


def missing_devices(plan: Plan, probed: Probed) -> Iterator[Cause]:
    kind = accelerator_named(plan.job.needs.accelerator)
    if kind is CPU or kind.devices(probed.hardware):
        return
    program = kind.probe[0]
    if complaint := probed.complaints.get(program):
        yield Cause(
            f"Cannot tell whether there is an {kind.device}: {complaint}",
            f"Repair or update the driver, so that `{' '.join(kind.probe)}` works. {_REHEARSE}",
        )
    else:
        yield Cause(
            f"There is no {kind.device}: {program} shows none.", f"Use a machine that has one. {_REHEARSE}"
        )


def missing_needs(plan: Plan, probed: Probed, variables: Mapping[str, str]) -> Iterator[Cause]:
    needs = plan.job.needs
    yield from missing_devices(plan, probed)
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


def _missing_compilers(variables: Mapping[str, str]) -> Iterator[Cause]:
    if not find_compiler(cxx_name(variables), variables):
        yield Cause(
            f"There is no C++ compiler ({cxx_name(variables)}).",
            "Install g++: apt install g++, or dnf install gcc-c++.",
        )
    if (named := compiler_name(variables.get("CC", ""))) and not find_compiler(named, variables):
        yield Cause(f"CC names {named}, which is not installed.", "Install it, or unset CC.")


def _missing_headers(plan: Plan) -> Iterator[Cause]:
    """Any other Python than this one is found, or downloaded, only later."""
    is_own = plan.python == OWN_PYTHON and (plan.options.host_torch or not plan.stack.image_torch)
    header = Path(sysconfig.get_path("include"), "Python.h")
    if is_own and (plan.precompiles or plan.jit_ops) and not header.exists():
        yield Cause(
            f"This Python has no headers ({header}), so no op would compile.",
            "Install them: apt install python3-dev, or dnf install python3-devel.",
        )


def _missing_room_for_ranks(plan: Plan) -> Iterator[Cause]:
    """On the CPU each rank fills a buffer in /dev/shm, and a test hangs if that does not fit."""
    if plan.runs_on is not CPU or not plan.phases or plan.options.install_only:
        return
    if isinstance(plan.source, Checkout) and not (plan.source.path / "csrc/cpu/comm/shm.cpp").exists():
        return
    workers = max(1, *(workers_for(plan, phase, 0, usable_cores()) for phase in plan.phases))
    ranks = workers * max(1, plan.options.ranks)
    if (free := free_shared_memory_mib()) <= ranks * RANK_MIB:
        yield Cause(
            f"/dev/shm has {free} MiB free. Each rank takes {RANK_MIB}, and {ranks} may run at once.",
            f"Enlarge it or clear it out; in Docker, --shm-size {ranks * RANK_MIB // 1024 + 2}G.",
        )
