"""Reading `requirements/`: Python locks, git pins, release hashes and toolchain locks."""

import platform
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import msgspec
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from dsci.host.package_data import requirements_folder
from dsci.model.errors import Failure
from dsci.model.job import Stack

T = TypeVar("T")

_INPUT_COMMENT = "# locked from: "


@dataclass(frozen=True)
class Repository:
    url: str
    # The name of its Python distribution, if it has one.
    package: str = ""
    # By the name of a stack, or of its pins. Without one, a companion is the release in the lock.
    commits: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class CondaPackage:
    # Below the channel, as in "linux-64/ccache-4.14-h420ae53_0.conda".
    file: str
    sha256: str


@dataclass(frozen=True)
class Locked:
    version: str
    hashes: tuple[str, ...]


def stack_input(stack: Stack) -> Path:
    return requirements_folder() / "stacks" / f"{stack.pins}.in"


def stack_lock(stack: Stack) -> Path:
    return stack_input(stack).with_suffix(".txt")


def repositories() -> dict[str, Repository]:
    return read_toml(requirements_folder() / "git.toml", dict[str, Repository])


def release_hashes() -> dict[str, str]:
    return read_toml(requirements_folder() / "releases.toml", dict[str, str])


def toolchain_lock(name: str) -> Path:
    return requirements_folder() / "toolchains" / f"{name}-{platform.machine()}.toml"


def toolchain_packages(name: str) -> list[CondaPackage]:
    return read_toml(toolchain_lock(name), dict[str, list[CondaPackage]])["package"]


def read_toml(path: Path, shape: type[T]) -> T:
    try:
        return msgspec.toml.decode(path.read_text(encoding="utf-8-sig"), type=shape)
    except (OSError, ValueError) as error:
        raise Failure(f"Cannot read {path}: {error}") from error


def read_requirements(path: Path) -> list[Requirement]:
    return [_requirement(line, path) for line in _logical_lines(path)]


def read_lock(path: Path, markers: Mapping[str, str]) -> dict[str, Locked]:
    """The lock's packages for the Python that `markers` describe."""
    locked: dict[str, Locked] = {}
    for line in _logical_lines(path):
        text, *hashes = re.split(r"\s*--hash=sha256:", line)
        requirement = _requirement(text, path)
        if requirement.marker is None or requirement.marker.evaluate(dict(markers)):
            version = str(requirement.specifier).removeprefix("==")
            locked[canonicalize_name(requirement.name)] = Locked(version, tuple(hashes))
    return locked


def lock_text(packages: Mapping[str, Locked]) -> str:
    return "".join(
        f"{name}=={locked.version}{''.join(f' --hash=sha256:{value}' for value in locked.hashes)}\n"
        for name, locked in packages.items()
    )


def input_comments(requirements: Iterable[Requirement]) -> str:
    """The head of a lock, which says what it was made from."""
    return "".join(sorted({f"{_INPUT_COMMENT}{normalized(item)}\n" for item in requirements}))


def locked_input(path: Path) -> list[Requirement]:
    """What a lock was made from. Empty if it does not say."""
    lines = (line for line in _text(path).splitlines() if line.startswith(_INPUT_COMMENT))
    return [_requirement(line.removeprefix(_INPUT_COMMENT), path) for line in lines]


def normalized(requirement: Requirement) -> Requirement:
    """Two spellings of one requirement are equal in this form."""
    copy = Requirement(str(requirement))
    copy.name = canonicalize_name(copy.name)
    copy.extras = {canonicalize_name(extra) for extra in copy.extras}
    return copy


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise Failure(f"{path} is not UTF-8 text.", "Save it as UTF-8.") from error


def _logical_lines(path: Path) -> list[str]:
    text = _text(path).replace("\\\n", " ")
    return [line for raw in text.splitlines() if (line := re.sub(r"(^|\s)#.*", "", raw).strip())]


def _requirement(text: str, path: Path) -> Requirement:
    try:
        return Requirement(text)
    except InvalidRequirement as error:
        raise Failure(f"{path} has a line that is not a requirement: {text}") from error
