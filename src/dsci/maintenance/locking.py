"""`dsci lock`: writing the pins afresh."""

import sys
import tempfile
from collections.abc import Collection, Iterable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path

import msgspec
from packaging.requirements import Requirement

from dsci.engine.core.log import Log
from dsci.engine.core.shell import Arguments, Command, Shell, open_shell
from dsci.engine.prepare.packages.uv import Resolution, excluded_packages, run_uv, stack_options, uv
from dsci.engine.prepare.sources.release import offered_sdist
from dsci.engine.prepare.toolchain.conda import solve
from dsci.host.downloads import Downloader
from dsci.host.files import file_sha256, write_atomically
from dsci.host.git import Git
from dsci.host.package_data import DATA, PACKAGE
from dsci.model.errors import Failure
from dsci.model.job import DEEPSPEED, PYTHONS, Job, Stack
from dsci.model.names import checked_ref
from dsci.project.pins import Pins, ToolchainInput, read_toml, toolchain_lock_text
from dsci.project.project import Project
from dsci.project.requirement_files import (
    describe_moves,
    locked_versions,
    normalized,
    pinned_text,
    read_requirements,
    with_versions,
)


def own_file(pins: Pins, name: str) -> Path:
    """Where a changed pin goes: the checkout, a clone of deepspeed-ci, or the folder in DSCI_REQUIREMENTS."""
    if pins.folders[0].is_relative_to(PACKAGE):
        raise Failure(
            "The pins of the installed package cannot be changed.",
            "Run this in a DeepSpeed checkout, which keeps its own in .dsci/requirements.",
        )
    return pins.folders[0] / name


def stacks_to_lock(project: Project, jobs: Collection[Job], name: str) -> dict[str, tuple[Job, Stack]]:
    """The jobs' stacks of this name, by their pins. Shared pins go to a job that leaves none out."""
    everyone = [
        (job, _with_rehearsals_torch(job, stack))
        for job in project.jobs
        for stack in job.stacks
        if stack.name == name
    ]
    found = {}
    for job, stack in (pair for pair in everyone if pair[0] in jobs):
        sharing = [pair for pair in everyone if (pair[1].pins, pair[1].as_of) == (stack.pins, stack.as_of)]
        found[stack.pins] = min((job, stack), *sharing, key=lambda pair: len(excluded_packages(*pair)))
    return found


def _with_rehearsals_torch(job: Job, stack: Stack) -> Stack:
    """A run leaves the torch of a lock alone if its image has one. A rehearsal needs it."""
    is_shared = stack.image_torch and stack.rehearsal_pins == stack.pins
    return job.rehearsed(stack.name).stack(stack.name) if is_shared else stack


def lock_stack(pins: Pins, job: Job, stack: Stack, upgrade: bool, packages: Mapping[str, str]) -> list[str]:
    """Gives what moved. With `packages`, only those move: each to its version or, if empty, to the newest.

    A stack with a date has no lock to write, so it is only checked that it resolves.
    """
    lock = None if stack.as_of else own_file(pins, f"stacks/{stack.pins}.txt")
    versions = {name: version for name, version in packages.items() if version}
    wanted = with_versions(_read_input(pins, stack, packages.keys() - versions.keys()), versions)
    before = locked_versions(pins.stack_lock(stack))
    with tempfile.TemporaryDirectory() as folder:
        resolution = Resolution(pins, job, stack, wanted, Path(folder))
        resolution.write_inputs()
        options = [*stack_options(stack), *_for_python(stack.pythons[0])]
        options += [f"--upgrade-package={name}" for name in packages]
        if not stack.as_of:
            options.append("--universal")
        if before and not stack.as_of and (packages or not upgrade):
            resolution.output.write_text(pins.stack_lock(stack).read_text(encoding="utf-8-sig"))
        _resolve(f"Resolving {stack.pins}", resolution.command(*options).arguments, Path(folder))
        if versions:
            text = pinned_text(pins.stack_input(stack), versions)
            write_atomically(own_file(pins, f"stacks/{stack.pins}.in"), text.encode())
        if lock is None:
            return []
        # An equal copy would only keep the checkout from following the packaged lock.
        if not (pins.stack_lock(stack).exists() and pins.stack_lock(stack).read_bytes() == resolution.lock()):
            write_atomically(lock, resolution.lock())
    return describe_moves(before, locked_versions(pins.stack_lock(stack)))


def _for_python(version: str) -> Arguments:
    """Without an interpreter to use, uv would search for that version and then download it."""
    return ["--python", sys.executable, "--python-version", version]


def stack_has_any(pins: Pins, stack: Stack, packages: Collection[str]) -> bool:
    named = {normalized(item).name for item in _read_input(pins, stack, ())}
    return not {*named, *locked_versions(pins.stack_lock(stack))}.isdisjoint(packages)


def _read_input(pins: Pins, stack: Stack, to_upgrade: Collection[str]) -> list[Requirement]:
    path = pins.stack_input(stack)
    if not path.exists():
        raise Failure(f"There is no {path}.", "List the stack's packages there, one on a line.")
    wanted = [normalized(item) for item in read_requirements(path)]
    for item in wanted:
        if item.name in to_upgrade and any(part.operator == "==" for part in item.specifier):
            raise Failure(
                f"{path} holds {item}.", f"Name the version to move to: --package {item.name}==VERSION."
            )
    return wanted


def lock_driver(upgrade: bool) -> None:
    """The tests use the very versions that CI's runners get."""
    if DATA == PACKAGE:
        raise Failure("--driver locks deepspeed-ci's own dependencies, which takes a clone of it.")
    folder = DATA / "requirements"
    resolve = uv(
        "pip", "compile", "--quiet", "--generate-hashes", "--no-header", "--no-annotate", "--universal"
    )
    resolve = [*resolve, "--no-emit-index-url", "--no-emit-find-links"]
    resolve += [*_for_python(PYTHONS[0]), "../pyproject.toml"]
    development = ["--group", "../pyproject.toml:dev", "-o", "development.txt"]
    if upgrade:
        development.append("--upgrade")
    _resolve("Resolving the development tools", [*resolve, *development], folder)
    _resolve("Resolving the driver", [*resolve, "-c", "development.txt", "-o", "driver.txt"], folder)


def lock_releases(pins: Pins, versions: Iterable[str]) -> None:
    """Add the hashes of these sdists. One that is pinned already never changes."""
    if missing := set(versions) - pins.release_hashes.keys():
        hashes = {version: _hash_of_release(version) for version in sorted(missing)}
        _add_entries(own_file(pins, "releases.toml"), hashes)


def _hash_of_release(version: str) -> str:
    """Some mirrors list no SHA-256."""
    with tempfile.TemporaryDirectory() as folder, _quiet_shell(Path(folder)) as shell:
        url, sha256 = offered_sdist(shell, version)
        if not sha256:
            shell.with_retries(lambda: Downloader(shell.variables).fetch(url, Path(folder, "sdist"), ""))
        return sha256 or file_sha256(Path(folder, "sdist"))


def _add_entries(path: Path, entries: Mapping[str, object]) -> None:
    """The file keeps only its own entries, so that the others still follow the package's."""
    present = read_toml(path, dict[str, object]) if path.exists() else {}
    write_atomically(path, msgspec.toml.encode({**present, **entries}))


def lock_toolchains(pins: Pins, upgrade: bool) -> None:
    """Without `upgrade`, only the locks that are missing are written."""
    inputs: dict[str, ToolchainInput] = {}
    for name, wanted in read_toml(pins.path("toolchains.toml"), dict[str, ToolchainInput]).items():
        versioned = {f"{name}-{version}": wanted.of_version(version) for version in wanted.versions}
        inputs |= versioned or {name: wanted}
    with tempfile.TemporaryDirectory() as folder, _quiet_shell(Path(folder)) as shell:
        for name, wanted in inputs.items():
            for machine in wanted.platforms:
                lock = f"toolchains/{name}-{machine}.toml"
                if upgrade or not pins.path(lock).exists():
                    packages = solve(shell, name, wanted, machine, Path(folder))
                    write_atomically(own_file(pins, lock), toolchain_lock_text(packages))


def bump_git_pin(pins: Pins, typed: str, stack: str, pins_names: Collection[str]) -> tuple[str, str]:
    """`NAME` or `NAME=REF`. Gives the old commit and the new."""
    name, _, ref = typed.partition("=")
    if name not in pins.repositories or name == DEEPSPEED:
        names = ", ".join(sorted(pins.repositories.keys() - {DEEPSPEED}))
        raise Failure(f"There is no companion {name!r}.", f"The companions are: {names}.")
    pin = pins.repository(name)
    with tempfile.TemporaryDirectory() as folder:
        git = Git(Path(folder))
        fetch = git.command(
            "fetch", "--depth=1", "--filter=tree:0", "--", pin.url, checked_ref(ref or "HEAD")
        )
        with _quiet_shell(git.folder) as shell:
            for command in (git.command("init"), fetch):
                shell.execute(f"Asking {pin.url} for {ref or 'its head'}", Command(command))
        commit = git.commit_of("FETCH_HEAD")
    # A commit under the name of a stack's pins wins over one under the stack's own name.
    keys = [key for key in pins_names if key in pin.commits] or [stack]
    moved = msgspec.structs.replace(pin, commits={**pin.commits, **dict.fromkeys(keys, commit)})
    _add_entries(own_file(pins, "git.toml"), {name: moved})
    return pin.commits.get(keys[0], "the locked release"), commit


def _resolve(what: str, arguments: Arguments, folder: Path) -> None:
    with _quiet_shell(folder) as shell:
        run_uv(shell, what, Command(arguments))


def _quiet_shell(folder: Path) -> AbstractContextManager[Shell]:
    log = Log(folder)
    log.verbose = False
    return open_shell(log)
