"""Installing a toolchain lock from conda-forge into DSCI_HOME."""

import os
import platform
from collections.abc import Callable
from pathlib import Path

from dsci.engine.core.plan import Plan
from dsci.engine.core.shell import Shell
from dsci.engine.prepare.sources.files import obtain_file
from dsci.host.files import digest, remove
from dsci.model.errors import Cancelled, Failure, OutOfTime
from dsci.project.pins import CondaPackage
from dsci.store.entries import ensure_entry


def channel() -> str:
    return os.environ.get("DSCI_CONDA_CHANNEL") or "conda-forge"


def obtain_package(plan: Plan, shell: Shell, package: CondaPackage) -> Path:
    def locate() -> str:
        from rattler import Channel

        return f"{Channel(channel()).base_url.rstrip('/')}/{package.file}"

    return obtain_file(plan, shell, Path(package.file).name, package.sha256, locate)


def toolchain_folder(plan: Plan, name: str) -> Path:
    return plan.home.toolchains / f"{name}-{digest(plan.pins.toolchain_packages(name))}"


def install_toolchain(plan: Plan, shell: Shell, name: str, arrange: Callable[[Path], None]) -> Path:
    """A folder with the packages in `prefix`, and whatever `arrange` adds beside that."""
    if not plan.pins.toolchain_lock(name).exists():
        raise Failure(f"There is no pinned {name} for {platform.machine()}.")
    packages = plan.pins.toolchain_packages(name)

    def fill(folder: Path) -> None:
        files = [obtain_package(plan, shell, package) for package in packages]
        _link(packages, files, folder)
        arrange(folder)

    entry = shell.hold(toolchain_folder(plan, name))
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
