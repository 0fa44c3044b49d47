"""Resolving a toolchain on conda-forge, and installing it into DSCI_HOME."""

import os
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from dsci.engine.core.plan import Plan
from dsci.engine.core.shell import Shell
from dsci.engine.prepare.sources.files import obtain_file
from dsci.host.files import digest, remove
from dsci.model.errors import Cancelled, Failure, OutOfTime
from dsci.project.pins import CondaPackage, ToolchainInput
from dsci.store.entries import ensure_entry

# The oldest system that torch's wheels run on.
_SYSTEM = (("__unix", "0"), ("__linux", "4.18"), ("__glibc", "2.28"))


class NoSolution(Failure):
    """The channel answered, and has no such toolchain."""


def channel() -> str:
    return os.environ.get("DSCI_CONDA_CHANNEL") or "conda-forge"


def solve(shell: Shell, name: str, wanted: ToolchainInput, machine: str, cache: Path) -> list[CondaPackage]:
    """The newest packages that fit, for a machine whose `uname -m` is `machine`."""
    import asyncio

    import rattler
    from rattler.exceptions import GatewayError, SolverError

    if machine not in wanted.platforms:
        raise NoSolution(f"toolchains.toml has no {name} for {machine}.")
    system = [
        rattler.GenericVirtualPackage(
            rattler.PackageName(part), rattler.Version(version), rattler.BuildString("0")
        )
        for part, version in _SYSTEM
    ]
    subdirs = (wanted.platforms[machine], "noarch")

    def solve_on(source: str) -> list[rattler.RepoDataRecord]:
        platforms, gateway = list(map(rattler.Subdir, subdirs)), rattler.Gateway(cache)
        return asyncio.run(
            rattler.solve([source], wanted.specs, gateway, platforms=platforms, virtual_packages=system)
        )

    try:
        try:
            records = solve_on(channel())
        except GatewayError:
            # rattler needs only a small part of the listings, but reads none of pip's and uv's settings.
            records = solve_on(_copy_listings(shell, subdirs, cache / "channel").as_uri())
    except SolverError as error:
        raise NoSolution(f"conda-forge has no {name} for {machine}.", detail=str(error)) from error
    except GatewayError as error:
        raise Failure(
            f"Cannot ask conda-forge for {name}: {error}", "DSCI_CONDA_CHANNEL names a mirror of it."
        ) from error
    return [
        CondaPackage(f"{record.subdir}/{record.file_name}", (record.sha256 or b"").hex())
        for record in sorted(records, key=lambda record: record.file_name)
        if record.name.normalized not in wanted.without
    ]


def _copy_listings(shell: Shell, subdirs: Iterable[str], folder: Path) -> Path:
    from dsci.host.downloads import Downloader

    for name in (f"{subdir}/repodata.json" for subdir in subdirs):
        if not (folder / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shell.with_retries(
                partial(Downloader(shell.variables).fetch, address_of(name), folder / name, "")
            )
    return folder


def address_of(file: str) -> str:
    from rattler import Channel

    return f"{Channel(channel()).base_url.rstrip('/')}/{file}"


def obtain_package(plan: Plan, shell: Shell, package: CondaPackage) -> Path:
    return obtain_file(
        plan, shell, Path(package.file).name, package.sha256, partial(address_of, package.file)
    )


def toolchain_folder(plan: Plan, name: str, packages: list[CondaPackage]) -> Path:
    return plan.home.toolchains / f"{name}-{digest(packages)}"


def install_toolchain(
    plan: Plan, shell: Shell, name: str, packages: list[CondaPackage], arrange: Callable[[Path], None]
) -> Path:
    """A folder with the packages in `prefix`, and whatever `arrange` adds beside that."""

    def fill(folder: Path) -> None:
        files = [obtain_package(plan, shell, package) for package in packages]
        _link(packages, files, folder)
        arrange(folder)

    entry = shell.hold(toolchain_folder(plan, name, packages))
    ensure_entry(entry, fill)
    return entry


def _link(packages: list[CondaPackage], files: list[Path], folder: Path) -> None:
    import asyncio

    import rattler

    records = []
    for package, file in zip(packages, files, strict=True):
        name, version, build = file.name.removesuffix(".conda").removesuffix(".tar.bz2").rsplit("-", 2)
        subdir = Path(package.file).parent.name
        described = rattler.PackageRecord(name, version, rattler.BuildString(build), 0, subdir)
        records.append(rattler.RepoDataRecord(described, file.name, file.as_uri(), file.parent.as_uri()))
    cache = folder / "unpacked"
    try:
        asyncio.run(
            rattler.install(
                records, folder / "prefix", cache_dir=cache, execute_link_scripts=False, show_progress=False
            )
        )
    except (Cancelled, OutOfTime, KeyboardInterrupt):
        raise
    except BaseException as error:
        # A panic in its Rust code is no Exception, and its class cannot be imported.
        raise Failure(f"Cannot unpack the toolchain into DSCI_HOME ({folder}): {error}") from error
    remove(cache)
