"""Choosing a CUDA toolkit that suits torch: the machine's if it does, else one from conda-forge."""

import os
import platform
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from dsci.engine.core.plan import Plan
from dsci.engine.core.shell import Command, Shell
from dsci.engine.prepare.compilers import IN_ENGLISH, host_compiler
from dsci.engine.prepare.toolchain.conda import (
    NoSolution,
    install_toolchain,
    obtain_package,
    toolchain_folder,
)
from dsci.engine.prepare.toolchain.cuda_locks import pinned_lock, toolkit_lock
from dsci.model.errors import Failure
from dsci.model.record import Cause

_NEEDED = ("bin/nvcc", "bin/cuobjdump", "include/cuda_runtime.h", "include/cublas_v2.h", "include/curand.h")

_HOST_CONFIG = "include/crt/host_config.h"
# What that header says in the pinned toolkits, for `doctor` before they are installed.
_NEWEST_GCC = {"12.6": 13, "12.8": 14, "13.0": 15, "13.2": 15}
_OTHER_COMPILER = "Name a compiler that it takes, as in CXX=g++-12. If CC is set, nvcc uses that one."


@dataclass(frozen=True)
class Toolkit:
    home: Path
    # As in "12.8.93".
    version: str
    # "pinned" or "resolved". Empty for the machine's own.
    origin: str = ""


def short(version: str, parts: int = 2) -> str:
    return ".".join(version.split(".")[:parts])


def choose_toolkit(plan: Plan, shell: Shell, torch_cuda: str, architectures: tuple[str, ...]) -> Toolkit:
    if not torch_cuda:
        raise Failure("This torch was built without CUDA, so no CUDA code can be compiled for it.")
    objections = []
    for toolkit in toolkits_on_machine(shell):
        if not (objection := _objection(plan, shell, toolkit, torch_cuda, architectures)):
            return toolkit
        objections.append(f"the toolkit in {toolkit.home} {objection}")
    situation = (
        f"torch was built with CUDA {torch_cuda}, and {' and '.join(objections) or 'there is no toolkit'}"
    )
    shell.log.say(f"{situation}. Taking one from conda-forge.")
    try:
        toolkit = _install(plan, shell, torch_cuda)
    except Failure as failure:
        cure = f"Point CUDA_HOME at a CUDA {short(torch_cuda)} toolkit. {failure.cause.cure}"
        if "refuses" in situation:
            cure = f"{_OTHER_COMPILER} {cure}"
        raise Failure(
            f"{situation}. {failure.cause.message}", cure.strip(), detail=failure.cause.detail
        ) from failure
    if objection := _unsupported(plan, shell, toolkit, architectures):
        raise Failure(
            f"CUDA {toolkit.version} {objection}.",
            "Choose others with --arch, or a torch for another CUDA with --with torch==VERSION.",
        )
    if refusal := _refusal_of_host_compiler(shell, toolkit):
        raise Failure(f"CUDA {short(toolkit.version)} {refusal}.", _OTHER_COMPILER)
    return toolkit


def _install(plan: Plan, shell: Shell, torch_cuda: str) -> Toolkit:
    lock = toolkit_lock(plan, shell, short(torch_cuda))
    home = install_toolchain(plan, shell, lock.name, lock.packages, _arrange) / "cuda"
    toolkit = Toolkit(home, _version(shell, home), "pinned" if lock.is_pinned else "resolved")
    if flaw := _flaw(plan, toolkit, torch_cuda):
        raise Failure(f"conda-forge's {lock.name} {flaw}.")
    if not lock.is_pinned:
        shutil.copy(lock.file, shell.log.folder)
        shell.log.note(
            f"CUDA {toolkit.version} is not pinned. The run folder has its packages and hashes in "
            f"{lock.file.name}; copy that file to {plan.pins.folders[0] / 'toolchains'} to pin them."
        )
    return toolkit


def fit_to_toolkit(plan: Plan, shell: Shell, toolkit: Toolkit, torch_cuda: str) -> Plan:
    """The plan without the architectures that this toolkit has dropped. The summary says what differs."""
    cuda = short(toolkit.version)
    if cuda != short(torch_cuda):
        shell.log.caution(f"The compiler is CUDA {cuda}, and torch was built with CUDA {short(torch_cuda)}.")
    if not (dropped := _dropped_architectures(plan, shell, toolkit)):
        return plan
    shell.log.caution(f"Nothing is built for {', '.join(dropped)}, which CUDA {cuda} has dropped.")
    kept = tuple(name for name in plan.listed_architectures if name not in dropped)
    return replace(plan, job=replace(plan.job, build=replace(plan.job.build, architectures=kept)))


def _dropped_architectures(plan: Plan, shell: Shell, toolkit: Toolkit) -> tuple[str, ...]:
    """Those of the job's own list that are too old for this toolkit, such as 7.0 for CUDA 13.

    One that the user typed is never among them. Nor is the whole list.
    """
    listed = () if plan.options.architectures else plan.listed_architectures
    oldest = min(_known_architectures(shell, toolkit), default=0) if listed else 0
    dropped = tuple(name for name in listed if _number(name) < oldest)
    return () if dropped == listed else dropped


def expected_objections(
    plan: Plan, shell: Shell, torch_cuda: str, architectures: tuple[str, ...]
) -> Iterator[Cause]:
    """What would stop `choose_toolkit`, as far as that shows without installing anything."""
    if any(not _objection(plan, shell, one, torch_cuda, architectures) for one in toolkits_on_machine(shell)):
        return
    if not (lock := pinned_lock(plan, short(torch_cuda))):
        wanted = plan.pins.toolchain_inputs.get("cuda")
        if not wanted or platform.machine() not in wanted.platforms:
            yield Cause(
                f"No toolkit here suits CUDA {short(torch_cuda)}, and none is pinned.",
                "Set CUDA_HOME to one.",
            )
        return
    version = lock.name.removeprefix("cuda-")
    home = toolchain_folder(plan, lock.name, lock.packages) / "cuda"
    refusal = (
        _refusal_of_host_compiler(shell, Toolkit(home, version))
        if (home / _HOST_CONFIG).exists()
        else _expected_refusal(shell, version)
    )
    if refusal:
        yield Cause(f"CUDA {version} {refusal}.", _OTHER_COMPILER)


def fetch_pinned_toolkit(plan: Plan, shell: Shell, torch_cuda: str) -> None:
    """Download the toolkit for this torch, if there is one, so that an offline run can install it."""
    with suppress(NoSolution):
        for package in toolkit_lock(plan, shell, short(torch_cuda)).packages if torch_cuda else ():
            obtain_package(plan, shell, package)


def toolkits_on_machine(shell: Shell) -> Iterator[Toolkit]:
    nvcc = shell.which("nvcc")
    places = [
        shell.variables.get("CUDA_HOME"),
        shell.variables.get("CUDA_PATH"),
        nvcc and Path(nvcc).resolve().parents[1],
        "/usr/local/cuda",
        *sorted(Path("/usr/local").glob("cuda-*"), reverse=True),
    ]
    for home in dict.fromkeys(Path(place).resolve() for place in places if place):
        if (home / "nvvm").exists() and (version := _version(shell, home)):
            yield Toolkit(home, version)


def _version(shell: Shell, home: Path) -> str:
    match = re.search(r", V(\d+\.\d+\.\d+)", shell.ask([home / "bin" / "nvcc", "--version"]) or "")
    return match[1] if match else ""


def _objection(
    plan: Plan, shell: Shell, toolkit: Toolkit, torch_cuda: str, architectures: tuple[str, ...]
) -> str:
    return (
        _flaw(plan, toolkit, torch_cuda)
        or _unsupported(plan, shell, toolkit, architectures)
        or _refusal_of_host_compiler(shell, toolkit)
    )


def _flaw(plan: Plan, toolkit: Toolkit, torch_cuda: str) -> str:
    """Why it can build nothing for this torch."""
    if not toolkit.version:
        return "has no nvcc that starts"
    # apex refuses even another minor version.
    parts = 2 if plan.builds_native_companion else 1
    if short(toolkit.version, parts) != short(torch_cuda, parts):
        return f"is CUDA {short(toolkit.version)}"
    return next((f"has no {name}" for name in _NEEDED if not (toolkit.home / name).exists()), "")


def _refusal_of_host_compiler(shell: Shell, toolkit: Toolkit) -> str:
    """Asks the header in which nvcc checks its host compiler, which takes a tenth of asking nvcc."""
    compiler = host_compiler(shell.variables) or "gcc"
    command = [compiler, "-E", "-xc++", "-D__CUDACC__", str(toolkit.home / _HOST_CONFIG), "-o", os.devnull]
    finished = shell.attempt(Command(command, variables=IN_ENGLISH), timeout=60, live=False)
    words = re.search(r"-- (unsupported .*?)(?: The nvcc flag|$)", finished.text, re.MULTILINE)
    return f"refuses {compiler}: {words[1].rstrip('.! ')}" if words else ""


def _expected_refusal(shell: Shell, version: str) -> str:
    compiler = host_compiler(shell.variables) or "gcc"
    macros = shell.ask([compiler, "-E", "-dM", "-x", "c++", os.devnull]) or ""
    major, newest = re.search(r"#define __GNUC__ (\d+)", macros), _NEWEST_GCC.get(version)
    is_too_new = major and newest and int(major[1]) > newest
    return f"refuses {compiler}: it takes gcc up to {newest}" if is_too_new else ""


def _unsupported(plan: Plan, shell: Shell, toolkit: Toolkit, architectures: tuple[str, ...]) -> str:
    known, dropped = _known_architectures(shell, toolkit), _dropped_architectures(plan, shell, toolkit)
    unknown = [name for name in architectures if _number(name) not in known and name not in dropped]
    return f"cannot compile for {', '.join(unknown)}" if unknown else ""


def _known_architectures(shell: Shell, toolkit: Toolkit) -> set[int]:
    listing = shell.ask([toolkit.home / "bin" / "nvcc", "--list-gpu-code"]) or ""
    return {int(number) for number in re.findall(r"sm_(\d+)", listing)}


def _number(architecture: str) -> int:
    """90 for "9.0a"."""
    return int(re.sub(r"\D", "", architecture))


def _arrange(folder: Path) -> None:
    """torch expects NVIDIA's layout, which conda's differs from."""
    target = next(folder.glob("prefix/targets/*"), folder / "prefix")
    home = folder / "cuda"
    for name in ("bin", "lib64"):
        (home / name).mkdir(parents=True)
    (home / "include").symlink_to(Path("..") / target.relative_to(folder) / "include")
    # nvcc finds its parts from the path that it was started by, so a link will not do.
    for program in ("nvcc", "cuobjdump"):
        (home / "bin" / program).write_text(f'#!/bin/sh\nexec "${{0%/*}}/../../prefix/bin/{program}" "$@"\n')
        (home / "bin" / program).chmod(0o755)
    # Stubs are enough to link. At run time torch has loaded the real libraries, which it brings itself.
    for library in (*target.glob("lib/stubs/*.so"), *target.glob("lib/libcudart*")):
        (home / "lib64" / library.name).symlink_to(Path("../..") / library.relative_to(folder))
