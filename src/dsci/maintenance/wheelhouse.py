"""`dsci wheelhouse`: everything that a job would download, in one folder."""

import platform
import shutil
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from packaging import tags
from packaging.utils import parse_wheel_filename
from pypi_simple import DistributionPackage

from dsci.engine.core.log import Log
from dsci.engine.core.plan import Plan
from dsci.engine.core.shell import Shell, open_shell
from dsci.engine.core.variables import job_variables
from dsci.engine.lifecycle import claimed_workspace
from dsci.engine.prepare.packages.interpreter import find_interpreter
from dsci.engine.prepare.packages.locks import lock_path
from dsci.engine.prepare.packages.stale_lock import carried_lock_name
from dsci.engine.prepare.sources import checkouts
from dsci.engine.prepare.sources.release import obtain_sdist
from dsci.engine.prepare.toolchain.conda import obtain_package
from dsci.engine.prepare.toolchain.cuda import short
from dsci.engine.prepare.toolchain.cuda_locks import pinned_lock
from dsci.engine.prepare.toolchain.step import TOOLS
from dsci.host.downloads import Downloader
from dsci.host.files import file_sha256
from dsci.model.errors import Failure
from dsci.model.job import DEEPSPEED, TORCH_FAMILY
from dsci.model.record import Hardware
from dsci.model.source import GitRef, Release
from dsci.project.requirement_files import Locked, cuda_version, is_cuda_library, python_markers, read_lock


def fill_wheelhouse(plan: Plan, folder: Path, with_torch: bool) -> None:
    """Download what the plan needs on a machine with this one's processor type and C library."""
    if with_torch and plan.stack.torch_index:
        raise Failure(
            f"The torch of the stack {plan.stack.name} is on PyTorch's own index, which this cannot read.",
            "Add --without-torch, and run the job with --torch host.",
        )
    if plan.options.cpu_torch:
        raise Failure(
            "torch's CPU build is on PyTorch's own index, which this cannot read.",
            "Give --without-torch instead, and put the +cpu wheels into the folder yourself.",
        )
    if plan.options.versions:
        raise Failure("A wheelhouse holds locked versions only.", "Move the pin with `dsci lock --package`.")
    folder.mkdir(parents=True, exist_ok=True)
    with (
        claimed_workspace(plan) as plan,
        open_shell(Log(plan.workspace.temporary), plan.options.offline) as shell,
    ):
        shell = shell.with_variables(job_variables(plan, Hardware(), shell.variables))
        lock = _lock(plan, shell, folder)
        wanted = {name: locked for name, locked in lock.items() if with_torch or not _comes_with_torch(name)}
        download = partial(_download, plan, shell, Downloader(shell.variables), folder)
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(download, wanted, wanted.values()))
        for name in _toolchains(plan, lock, with_torch):
            for package in plan.pins.toolchain_packages(name):
                shutil.copy(obtain_package(plan, shell, package), folder)
        for companion in plan.companions:
            remote = plan.companion_remote(companion)
            _pack_checkout(plan, shell, folder, companion.name, remote, companion.submodules)
        if isinstance(plan.source, GitRef):
            _pack_checkout(plan, shell, folder, DEEPSPEED, plan.source, submodules=True)
        elif isinstance(plan.source, Release):
            shutil.copy(obtain_sdist(plan, shell, plan.source.version), folder)


def _pack_checkout(
    plan: Plan, shell: Shell, folder: Path, name: str, remote: GitRef, submodules: bool
) -> None:
    tree, _ = checkouts.checkout(plan, shell, name, remote, submodules)
    checkouts.pack(tree, folder / checkouts.archive_name(name, remote, submodules))


def _lock(plan: Plan, shell: Shell, folder: Path) -> dict[str, Locked]:
    path = plan.pins.stack_lock(plan.stack)
    if plan.stack.as_of:
        path = Path(
            shutil.copy(
                lock_path(plan, shell, find_interpreter(plan, shell)), folder / carried_lock_name(plan)
            )
        )
    return read_lock(path, python_markers(plan.python))


def _comes_with_torch(name: str) -> bool:
    return name in TORCH_FAMILY or is_cuda_library(name)


def _toolchains(plan: Plan, lock: Mapping[str, Locked], with_torch: bool) -> Iterator[str]:
    names = [TOOLS] if plan.installs_deepspeed else []
    cuda = short(cuda_version(lock)) if with_torch and plan.needs_cuda_toolkit else ""
    if toolkit := cuda and pinned_lock(plan, cuda):
        names.append(toolkit.name)
    return (name for name in names if plan.pins.toolchain_lock(name).exists())


def _download(
    plan: Plan, shell: Shell, downloader: Downloader, folder: Path, name: str, locked: Locked
) -> None:
    version = tuple(map(int, plan.python.split(".")))
    supported = [*tags.cpython_tags(version), *tags.compatible_tags(version, f"cp{version[0]}{version[1]}")]

    def preference(filename: str) -> int | None:
        if not filename.endswith(".whl"):
            return len(supported)
        own = parse_wheel_filename(filename)[3]
        return next((rank for rank, tag in enumerate(supported) if tag in own), None)

    def is_locked(file: DistributionPackage) -> bool:
        """Some mirrors list no SHA-256. The download is checked against the lock anyway."""
        sha256 = file.digests.get("sha256")
        matches = sha256 in locked.hashes if sha256 else file.version == locked.version
        return matches and preference(file.filename) is not None

    if not (files := shell.with_retries(lambda: downloader.files_of(name, is_locked))):
        raise Failure(
            f"The index has no locked file of {name} {locked.version} "
            f"for Python {plan.python} on {platform.machine()}."
        )
    best = min(files, key=lambda file: (preference(file.filename), file.filename))
    target = folder / Path(best.filename).name
    if not (target.exists() and file_sha256(target) in locked.hashes):
        shell.log.say(f"Downloading {best.filename}")
        shell.with_retries(lambda: downloader.fetch(best.url, target, locked.hashes))
