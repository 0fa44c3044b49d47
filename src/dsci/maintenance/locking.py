"""`invoke lock`: writing the pins in `requirements/` afresh."""

import asyncio
import os
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from dsci.engine.prepare.packages.uv import (
    compile_command,
    stack_options,
    uv,
    with_its_input,
    write_compile_inputs,
)
from dsci.engine.prepare.toolchain.conda import channel
from dsci.host.downloads import Downloader
from dsci.host.files import write_atomically
from dsci.host.package_data import requirements_folder
from dsci.host.supervisor import Supervisor
from dsci.host.variables import clean_environment
from dsci.model.errors import Failure
from dsci.model.job import DEEPSPEED, PYTHONS, Job, Stack
from dsci.model.names import checked_ref
from dsci.project.pins import CondaPackage, read_toml, release_hashes, repositories, stack_lock


@dataclass(frozen=True)
class ToolchainInput:
    specs: list[str]
    # conda's names for them, by `uname -m`.
    platforms: dict[str, str]
    # Packages that the solution has and the lock leaves out.
    without: tuple[str, ...] = ()


def lock_stack(job: Job, stack: Stack, upgrade: bool) -> None:
    """A stack with a date has no lock to write, so it is only checked that it resolves."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        draft = folder / "lock.txt"
        if not (upgrade or stack.as_of) and stack_lock(stack).exists():
            # uv keeps the versions that its output already has.
            draft.write_bytes(stack_lock(stack).read_bytes())
        write_compile_inputs(job, stack, folder)
        command = [*compile_command(job, stack, draft, folder), *stack_options(stack)]
        command += ["--python-version", stack.pythons[0], *([] if stack.as_of else ["--universal"])]
        _output(f"Resolving {stack.pins}", command, folder)
        if not stack.as_of:
            write_atomically(stack_lock(stack), with_its_input(stack, draft))


def lock_driver(upgrade: bool) -> None:
    """The tests use the very versions that CI's runners get."""
    folder = requirements_folder()
    resolve = uv(
        "pip", "compile", "--quiet", "--generate-hashes", "--no-header", "--no-annotate", "--universal"
    )
    resolve = [*resolve, "--no-emit-index-url", "--no-emit-find-links"]
    resolve += ["--python-version", PYTHONS[0], "../pyproject.toml"]
    development = ["--group", "../pyproject.toml:dev", "-o", "development.txt", *["--upgrade"] * upgrade]
    _output("Resolving the development tools", [*resolve, *development], folder)
    _output("Resolving the driver", [*resolve, "-c", "development.txt", "-o", "driver.txt"], folder)


def lock_releases(versions: Iterable[str]) -> None:
    """Add the hashes of these sdists. One that is pinned already never changes."""
    hashes = release_hashes()
    if missing := set(versions) - hashes.keys():
        files = Downloader(clean_environment(os.environ)[0]).files_of(DEEPSPEED)
        offered = {file.version: file.digests["sha256"] for file in files if file.package_type == "sdist"}
        if unknown := missing - offered.keys():
            raise Failure(f"The package index has no sdist of DeepSpeed {', '.join(sorted(unknown))}.")
        hashes |= {version: offered[version] for version in missing}
        write_atomically(requirements_folder() / "releases.toml", msgspec.toml.encode(hashes, order="sorted"))


def lock_toolchains() -> None:
    import rattler
    from rattler.exceptions import GatewayError, SolverError

    inputs = read_toml(requirements_folder() / "toolchains.toml", dict[str, ToolchainInput])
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
            lock = requirements_folder() / "toolchains" / f"{name}-{machine}.toml"
            write_atomically(lock, msgspec.toml.encode({"package": packages}))


def bump_git_pin(typed: str, stack: str) -> tuple[str, str]:
    """`NAME` or `NAME=REF`. Gives the old commit and the new."""
    name, _, ref = typed.partition("=")
    pins = repositories()
    if name not in pins or name == DEEPSPEED:
        names = ", ".join(sorted(pins.keys() - {DEEPSPEED}))
        raise Failure(f"There is no companion {name!r}.", f"The companions are: {names}.")
    pin = pins[name]
    with tempfile.TemporaryDirectory() as folder:
        fetch = ["git", "fetch", "--depth=1", "--filter=tree:0", "--", pin.url, checked_ref(ref or "HEAD")]
        for command in (["git", "init", "--bare"], fetch, ["git", "rev-parse", "FETCH_HEAD^{commit}"]):
            commit = _output(f"Asking {pin.url} for {ref or 'its head'}", command, Path(folder))
    pins[name] = replace(pin, commits={**pin.commits, stack: commit})
    filled = {
        key: {field: value for field, value in vars(item).items() if value} for key, item in pins.items()
    }
    write_atomically(requirements_folder() / "git.toml", msgspec.toml.encode(filled))
    return pin.commits.get(stack, "the locked release"), commit


def _output(what: str, command: Iterable[str | Path], folder: Path) -> str:
    lines: list[str] = []
    supervisor = Supervisor()
    try:
        environment = clean_environment(os.environ)[0]
        outcome = supervisor.run(list(map(str, command)), cwd=folder, env=environment, on_line=lines.append)
    finally:
        supervisor.close()
    if outcome.status:
        raise Failure(f"{what} {outcome}:", "\n".join(lines[-15:]))
    return "\n".join(lines)
