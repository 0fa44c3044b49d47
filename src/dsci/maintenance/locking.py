"""`invoke lock`: writing the pins in `requirements/` afresh."""

import asyncio
import os
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import msgspec

from dsci.engine.core.log import Log
from dsci.engine.core.shell import Arguments, Command, open_shell
from dsci.engine.prepare.packages.uv import Resolution, stack_options, uv
from dsci.engine.prepare.toolchain.conda import channel
from dsci.host.downloads import Downloader
from dsci.host.files import write_atomically
from dsci.host.package_data import DATA
from dsci.host.variables import clean_variables
from dsci.model.errors import Failure
from dsci.model.job import DEEPSPEED, PYTHONS, Job, Stack
from dsci.model.names import checked_ref
from dsci.project.pins import CondaPackage, Pins, read_toml


@dataclass(frozen=True)
class ToolchainInput:
    specs: list[str]
    # conda's names for them, by `uname -m`.
    platforms: dict[str, str]
    # Packages that the solution has and the lock leaves out.
    without: tuple[str, ...] = ()


def lock_stack(pins: Pins, job: Job, stack: Stack, upgrade: bool) -> None:
    """A stack with a date has no lock to write, so it is only checked that it resolves."""
    with tempfile.TemporaryDirectory() as folder:
        resolution = Resolution(pins, job, stack, Path(folder))
        resolution.write_inputs()
        if not (upgrade or stack.as_of) and pins.stack_lock(stack).exists():
            resolution.output.write_bytes(pins.stack_lock(stack).read_bytes())
        options = [*stack_options(stack), "--python-version", stack.pythons[0]]
        if not stack.as_of:
            options.append("--universal")
        _output(f"Resolving {stack.pins}", resolution.command(*options).arguments, Path(folder))
        if not stack.as_of:
            write_atomically(pins.stack_lock(stack), resolution.lock())


def lock_driver(upgrade: bool) -> None:
    """The tests use the very versions that CI's runners get."""
    folder = DATA / "requirements"
    resolve = uv(
        "pip", "compile", "--quiet", "--generate-hashes", "--no-header", "--no-annotate", "--universal"
    )
    resolve = [*resolve, "--no-emit-index-url", "--no-emit-find-links"]
    resolve += ["--python-version", PYTHONS[0], "../pyproject.toml"]
    development = ["--group", "../pyproject.toml:dev", "-o", "development.txt"]
    if upgrade:
        development.append("--upgrade")
    _output("Resolving the development tools", [*resolve, *development], folder)
    _output("Resolving the driver", [*resolve, "-c", "development.txt", "-o", "driver.txt"], folder)


def lock_releases(pins: Pins, versions: Iterable[str]) -> None:
    """Add the hashes of these sdists. One that is pinned already never changes."""
    hashes = pins.release_hashes
    if missing := set(versions) - hashes.keys():
        files = Downloader(clean_variables(os.environ)[0]).files_of(DEEPSPEED)
        offered = {file.version: file.digests["sha256"] for file in files if file.package_type == "sdist"}
        if unknown := missing - offered.keys():
            raise Failure(f"The package index has no sdist of DeepSpeed {', '.join(sorted(unknown))}.")
        hashes |= {version: offered[version] for version in missing}
        write_atomically(pins.path("releases.toml"), msgspec.toml.encode(hashes, order="sorted"))


def lock_toolchains(pins: Pins) -> None:
    import rattler
    from rattler.exceptions import GatewayError, SolverError

    inputs = read_toml(pins.path("toolchains.toml"), dict[str, ToolchainInput])
    # The oldest system that torch's wheels run on.
    system = [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
        )
        for name, version in (("__unix", "0"), ("__linux", "4.18"), ("__glibc", "2.28"))
    ]
    for name, wanted in inputs.items():
        for machine, subdir in wanted.platforms.items():
            solving = rattler.solve(
                [channel()],
                wanted.specs,
                platforms=[rattler.Subdir(subdir), "noarch"],
                virtual_packages=system,
            )
            try:
                records = asyncio.run(solving)
            except (SolverError, GatewayError) as error:
                raise Failure(f"Cannot resolve the toolchain {name} for {machine}: {error}") from error
            packages = [
                CondaPackage(f"{record.subdir}/{record.file_name}", (record.sha256 or b"").hex())
                for record in sorted(records, key=lambda record: record.file_name)
                if record.name.normalized not in wanted.without
            ]
            lock = pins.path(f"toolchains/{name}-{machine}.toml")
            write_atomically(lock, msgspec.toml.encode({"package": packages}))


def bump_git_pin(pins: Pins, typed: str, stack: str) -> tuple[str, str]:
    """`NAME` or `NAME=REF`. Gives the old commit and the new."""
    name, _, ref = typed.partition("=")
    if name not in pins.repositories or name == DEEPSPEED:
        names = ", ".join(sorted(pins.repositories.keys() - {DEEPSPEED}))
        raise Failure(f"There is no companion {name!r}.", f"The companions are: {names}.")
    pin = pins.repository(name)
    with tempfile.TemporaryDirectory() as folder:
        fetch = ["git", "fetch", "--depth=1", "--filter=tree:0", "--", pin.url, checked_ref(ref or "HEAD")]
        for command in (["git", "init", "--bare"], fetch, ["git", "rev-parse", "FETCH_HEAD^{commit}"]):
            commit = _output(f"Asking {pin.url} for {ref or 'its head'}", command, Path(folder))
    moved = msgspec.structs.replace(pin, commits={**pin.commits, stack: commit})
    write_atomically(pins.path("git.toml"), msgspec.toml.encode({**pins.repositories, name: moved}))
    return pin.commits.get(stack, "the locked release"), commit


def _output(what: str, arguments: Arguments, folder: Path) -> str:
    with open_shell(Log(folder)) as shell:
        return shell.execute(what, Command(arguments), live=False)
