"""A project's pins: Python locks, git commits, release hashes and toolchain locks."""

import platform
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import msgspec

from dsci.model.errors import Failure
from dsci.model.job import Stack

T = TypeVar("T")


@dataclass(frozen=True)
class Layers:
    """Folders that lie over each other: a file in an earlier one hides its namesake in a later one."""

    folders: tuple[Path, ...]

    def path(self, name: str) -> Path:
        """The file that counts, or else the place where the user would add it."""
        paths = [folder / name for folder in self.folders]
        return next((path for path in paths if path.exists()), paths[0])

    def glob(self, pattern: str) -> list[Path]:
        names = {str(path.relative_to(folder)) for folder in self.folders for path in folder.glob(pattern)}
        return [self.path(name) for name in sorted(names)]


class Repository(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    url: str
    # The name of its Python distribution, if it has one.
    package: str = ""
    # By the name of a stack, or of its pins. Without one, a companion is the release in the lock.
    commits: dict[str, str] = {}


@dataclass(frozen=True)
class CondaPackage:
    # Below the channel, as in "linux-64/ccache-4.14-h420ae53_0.conda".
    file: str
    sha256: str


@dataclass(frozen=True)
class ToolchainInput:
    """A table of toolchains.toml."""

    specs: list[str]
    # conda's names for them, by `uname -m`.
    platforms: dict[str, str]
    # Packages that the solution has and the lock leaves out.
    without: tuple[str, ...] = ()
    # Each of these stands for {version} in `specs`, and gets a lock of its own.
    versions: tuple[str, ...] = ()

    def of_version(self, version: str) -> "ToolchainInput":
        return replace(self, specs=[spec.replace("{version}", version) for spec in self.specs], versions=())


class Pins(Layers):
    def stack_input(self, stack: Stack) -> Path:
        return self.path(f"stacks/{stack.pins}.in")

    def stack_lock(self, stack: Stack) -> Path:
        return self.path(f"stacks/{stack.pins}.txt")

    def toolchain_lock(self, name: str) -> Path:
        return self.path(f"toolchains/{name}-{platform.machine()}.toml")

    def toolchain_packages(self, name: str) -> list[CondaPackage]:
        return read_toolchain_lock(self.toolchain_lock(name))

    @cached_property
    def toolchain_inputs(self) -> dict[str, ToolchainInput]:
        return self._entries("toolchains.toml", ToolchainInput)

    @cached_property
    def release_hashes(self) -> dict[str, str]:
        return self._entries("releases.toml", str)

    @cached_property
    def repositories(self) -> dict[str, Repository]:
        return self._entries("git.toml", Repository)

    def repository(self, name: str) -> Repository:
        if name not in self.repositories:
            raise Failure(f"{self.path('git.toml')} has no table [{name}].", "Add one, with its `url`.")
        return self.repositories[name]

    def file_with_repository(self, name: str) -> Path:
        files = (folder / "git.toml" for folder in self.folders)
        return next(file for file in files if file.exists() and name in read_toml(file, dict[str, object]))

    def _entries(self, name: str, shape: type[T]) -> dict[str, T]:
        """A file with entries for many jobs adds to the one behind it, and replaces only its own entries."""
        entries = {}
        for file in (folder / name for folder in reversed(self.folders) if (folder / name).exists()):
            if not (tables := read_toml(file, dict[str, object])):
                raise Failure(f"{file} is empty.", "Fill it, or delete it.")
            for key, table in tables.items():
                try:
                    entries[key] = msgspec.convert(table, shape)
                except ValueError as error:
                    raise Failure(f"Cannot read [{key}] in {file}: {error}") from error
        return entries


def read_toolchain_lock(path: Path) -> list[CondaPackage]:
    if not (packages := read_toml(path, dict[str, list[CondaPackage]]).get("package")):
        raise Failure(
            f"{path} lists no package.", "Delete it, or write it again with `dsci lock --toolchains`."
        )
    return packages


def toolchain_lock_text(packages: list[CondaPackage]) -> bytes:
    return msgspec.toml.encode({"package": packages})


def read_toml(path: Path, shape: type[T]) -> T:
    try:
        return msgspec.toml.decode(path.read_text(encoding="utf-8-sig"), type=shape)
    except (OSError, ValueError) as error:
        raise Failure(f"Cannot read {path}: {getattr(error, 'strerror', error)}") from error
