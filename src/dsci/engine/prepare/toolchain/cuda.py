"""Choosing a CUDA toolkit that suits torch: the machine's if it does, else the pinned one."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from dsci.engine.core.plan import Plan
from dsci.engine.core.shell import Shell
from dsci.engine.prepare.toolchain.conda import install_toolchain
from dsci.model.errors import Failure
from dsci.project.pins import Pins

_NEEDED = ("bin/nvcc", "bin/cuobjdump", "include/cuda_runtime.h", "include/cublas_v2.h", "include/curand.h")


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
    # apex refuses even another minor version.
    exact = plan.builds_native_companion
    parts = 2 if exact else 1
    objections = []
    for toolkit in toolkits_on_machine(shell):
        if short(toolkit.version, parts) != short(torch_cuda, parts):
            objection = f"is CUDA {short(toolkit.version)}"
        elif lacking := [name for name in _NEEDED if not (toolkit.home / name).exists()]:
            objection = f"has no {lacking[0]}"
        elif not (objection := _unsupported(shell, toolkit, architectures)):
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
        raise Failure(f"{situation}. {failure.cause.message}", cure.strip()) from failure
    toolkit = Toolkit(home, _version(shell, home), pinned=True)
    if objection := _unsupported(shell, toolkit, architectures):
        raise Failure(f"CUDA {toolkit.version} {objection}.", "Choose others with --arch.")
    return toolkit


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
