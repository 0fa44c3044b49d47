"""Programs from conda-forge, kept between test runs."""

import asyncio

import platformdirs
from filelock import FileLock


def conda_programs(versions):
    """Gives the folder with the programs of these packages."""
    import rattler

    prefix = platformdirs.user_cache_path("dsci-tests", ensure_exists=True) / "-".join(versions.values())

    async def install():
        specs = [f"{name} =={version}" for name, version in versions.items()]
        records = await rattler.solve(
            ["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect()
        )
        await rattler.install(records, prefix, show_progress=False)

    with FileLock(f"{prefix}.lock"):
        if not (prefix / "complete").exists():
            asyncio.run(install())
            (prefix / "complete").touch()
    return prefix / "bin"
