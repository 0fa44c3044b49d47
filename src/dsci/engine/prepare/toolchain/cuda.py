"""Choosing a CUDA toolkit that suits torch: the machine's if it does, else the pinned one."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from dsci.engine.core.plan import Plan
from dsci.engine.core.shell import Command, Shell
from dsci.engine.prepare.compilers import IN_ENGLISH, host_compiler
from dsci.engine.prepare.toolchain.conda import install_toolchain, obtain_package, toolchain_folder
from dsci.model.errors import Failure
from dsci.model.record import Cause
from dsci.project.pins import Pins

_NEEDED = ("bin/nvcc", "bin/cuobjdump", "include/cuda_runtime.h", "include/cublas_v2.h", "include/curand.h")

_HOST_CONFIG = "include/crt/host_config.h"
# What that header says in the pinned toolkits, for `doctor` before they are installed.
_NEWEST_GCC = {"12.6": 13, "12.8": 14}
_OTHER_COMPILER = "Name a compiler that it takes, as in CXX=g++-12. If CC is set, nvcc uses that one."


@dataclass(frozen=True)
class Toolkit:
    home: Path
    # As in "12.8.93".
    version: str
    pinned: bool = False


def short(version: str, parts: int = 2) -> str:
    return ".".join(version.split(".")[:parts])


def pinned_name(pins: Pins, torch_cuda: str, exact: bool) -> str:
    """The toolchain lock for this CUDA version, or failing that one of its major version."""
    own = pins.toolchain_lock(f"cuda-{short(torch_cuda)}")
    of_major_version = pins.toolchain_lock(f"cuda-{short(torch_cuda, 1)}.*").name
    others = [] if exact else pins.glob(f"toolchains/{of_major_version}")
    lock = own if own.exists() or not others else others[-1]
    return lock.stem.rpartition("-")[0]


def choose_toolkit(plan: Plan, shell: Shell, torch_cuda: str, architectures: tuple[str, ...]) -> Toolkit:
    if not torch_cuda:
        raise Failure("This torch was built without CUDA, so no CUDA code can be compiled for it.")
    exact = plan.builds_native_companion
    objections = []
    for toolkit in toolkits_on_machine(shell):
        if not (objection := _objection(plan, shell, toolkit, torch_cuda, architectures)):
            return toolkit
        objections.append(f"the toolkit in {toolkit.home} {objection}")
    situation = (
        f"torch was built with CUDA {torch_cuda}, and {' and '.join(objections) or 'there is no toolkit'}"
    )
    shell.log.say(f"{situation}. Using the pinned one.")
    try:
        home = install_toolchain(plan, shell, pinned_name(plan.pins, torch_cuda, exact), _arrange) / "cuda"
    except Failure as failure:
        cure = f"Point CUDA_HOME at a CUDA {short(torch_cuda)} toolkit. {failure.cause.cure}"
        if "refuses" in situation:
            cure = f"{_OTHER_COMPILER} {cure}"
        raise Failure(f"{situation}. {failure.cause.message}", cure.strip()) from failure
    toolkit = Toolkit(home, _version(shell, home), pinned=True)
    if objection := _unsupported(shell, toolkit, architectures):
        raise Failure(f"CUDA {toolkit.version} {objection}.", "Choose others with --arch.")
    if refusal := _refusal_of_host_compiler(shell, toolkit):
        raise Failure(f"CUDA {short(toolkit.version)} {refusal}.", _OTHER_COMPILER)
    return toolkit


def expected_objections(
    plan: Plan, shell: Shell, torch_cuda: str, architectures: tuple[str, ...]
) -> Iterator[Cause]:
    """What would stop `choose_toolkit`, as far as that shows without installing anything."""
    if any(not _objection(plan, shell, one, torch_cuda, architectures) for one in toolkits_on_machine(shell)):
        return
    name = pinned_name(plan.pins, torch_cuda, plan.builds_native_companion)
    version = name.removeprefix("cuda-")
    if not plan.pins.toolchain_lock(name).exists():
        yield Cause(
            f"No toolkit here suits CUDA {short(torch_cuda)}, and none is pinned.", "Set CUDA_HOME to one."
        )
        return
    home = toolchain_folder(plan, name) / "cuda"
    refusal = (
        _refusal_of_host_compiler(shell, Toolkit(home, version))
        if (home / _HOST_CONFIG).exists()
        else _expected_refusal(shell, version)
    )
    if refusal:
        yield Cause(f"CUDA {version} {refusal}.", _OTHER_COMPILER)


def fetch_pinned_toolkit(plan: Plan, shell: Shell, torch_cuda: str) -> None:
    """Download the pinned toolkit for this torch, if there is one, so that an offline run can install it."""
    name = pinned_name(plan.pins, torch_cuda, plan.builds_native_companion)
    if torch_cuda and plan.pins.toolchain_lock(name).exists():
        for package in plan.pins.toolchain_packages(name):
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
    # apex refuses even another minor version.
    parts = 2 if plan.builds_native_companion else 1
    if short(toolkit.version, parts) != short(torch_cuda, parts):
        return f"is CUDA {short(toolkit.version)}"
    if lacking := [name for name in _NEEDED if not (toolkit.home / name).exists()]:
        return f"has no {lacking[0]}"
    return _unsupported(shell, toolkit, architectures) or _refusal_of_host_compiler(shell, toolkit)


def _refusal_of_host_compiler(shell: Shell, toolkit: Toolkit) -> str:
    """Asks the header in which nvcc checks its host compiler, which takes a tenth of asking nvcc."""
    compiler = host_compiler(shell.variables) or "gcc"
    command = [
        compiler,
        "-E",
        "-x",
        "c++",
        "-D__CUDACC__",
        str(toolkit.home / _HOST_CONFIG),
        "-o",
        os.devnull,
    ]
    finished = shell.attempt(Command(command, variables=IN_ENGLISH), timeout=60, live=False)
    words = re.search(r"-- (unsupported .*?)(?: The nvcc flag|$)", finished.text, re.MULTILINE)
    return f"refuses {compiler}: {words[1].rstrip('.! ')}" if words else ""


def _expected_refusal(shell: Shell, version: str) -> str:
    compiler = host_compiler(shell.variables) or "gcc"
    macros = shell.ask([compiler, "-E", "-dM", "-x", "c++", os.devnull]) or ""
    major, newest = re.search(r"#define __GNUC__ (\d+)", macros), _NEWEST_GCC.get(version)
    is_too_new = major and newest and int(major[1]) > newest
    return f"refuses {compiler}: it takes gcc up to {newest}" if is_too_new else ""


def _unsupported(shell: Shell, toolkit: Toolkit, architectures: tuple[str, ...]) -> str:
    known = (shell.ask([toolkit.home / "bin" / "nvcc", "--list-gpu-code"]) or "").split()
    unknown = [name for name in architectures if f"sm_{re.sub(r'[^0-9]', '', name)}" not in known]
    return f"cannot compile for {', '.join(unknown)}" if unknown else ""


def _arrange(folder: Path) -> None:
    """torch expects NVIDIA's layout, which conda's differs from."""
    target = next((folder / "prefix" / "targets").iterdir())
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
