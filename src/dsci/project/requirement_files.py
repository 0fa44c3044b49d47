"""Reading and writing requirements files and locks."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from dsci.model.errors import Failure

_COMMENT = re.compile(r"(^|\s)#.*")
_INPUT_COMMENT = "# locked from: "


@dataclass(frozen=True)
class Locked:
    version: str
    hashes: tuple[str, ...]


def python_markers(python: str) -> dict[str, str]:
    """The markers with which to read a lock for Python X.Y, before that Python has been found."""
    return {"python_version": python, "python_full_version": f"{python}.99"}


def read_requirements(path: Path) -> list[Requirement]:
    return [_requirement(line, path) for line in _logical_lines(path)]


def read_lock(path: Path, markers: Mapping[str, str]) -> dict[str, Locked]:
    """The lock's packages for the Python that `markers` describe."""
    locked: dict[str, Locked] = {}
    for line in _logical_lines(path):
        text, *hashes = map(str.strip, line.split("--hash=sha256:"))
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
    return [
        line for raw in text.splitlines() if (line := (_COMMENT.sub("", raw) if "#" in raw else raw).strip())
    ]


def _requirement(text: str, path: Path) -> Requirement:
    try:
        return Requirement(text)
    except InvalidRequirement as error:
        raise Failure(f"{path} has a line that is not a requirement: {text}") from error


def cuda_version(lock: Mapping[str, Locked]) -> str:
    """The version of the CUDA runtime that comes with the lock's torch, or empty."""
    return next(
        (locked.version for name, locked in lock.items() if name.startswith("nvidia-cuda-runtime")), ""
    )


def is_cuda_library(name: str) -> bool:
    """Whether torch's default build brings this package, and its CPU build does not."""
    return name.startswith(("nvidia-", "cuda-")) and name != "nvidia-ml-py"


def with_versions(wanted: Iterable[Requirement], versions: Mapping[str, str]) -> list[Requirement]:
    """The requirements with these packages pinned. One that was there keeps its extras and marker."""
    result = [normalized(item) for item in wanted]
    result += [Requirement(name) for name in versions if name not in {item.name for item in result}]
    for item in result:
        if versions.get(item.name):
            item.specifier, item.url = SpecifierSet(f"=={versions[item.name]}"), None
    return result


def locked_versions(path: Path) -> dict[str, str]:
    """Each package's version, or its several versions for several Pythons. Empty if there is no lock."""
    found: dict[str, list[str]] = {}
    for line in _logical_lines(path) if path.exists() else ():
        requirement = _requirement(line.partition("--hash")[0], path)
        found.setdefault(canonicalize_name(requirement.name), []).append(
            str(requirement.specifier).removeprefix("==")
        )
    return {name: " or ".join(versions) for name, versions in found.items()}


def describe_moves(before: Mapping[str, str], after: Mapping[str, str]) -> list[str]:
    return [
        f"{name} {before.get(name, '(none)')} -> {after.get(name, '(none)')}"
        for name in sorted({*before, *after})
        if before.get(name) != after.get(name)
    ]


def pinned_text(path: Path, versions: Mapping[str, str]) -> str:
    """A requirements file's text with these packages pinned. Its comments and other lines stay."""
    lines, missing = [], dict(versions)
    for line in _text(path).replace("\\\n", " ").splitlines():
        text = _COMMENT.sub("", line).strip()
        if text and (name := canonicalize_name(_requirement(text, path).name)) in versions:
            (pinned,) = with_versions([Requirement(text)], {name: versions[name]})
            line = line.replace(text, str(pinned), 1)
            missing.pop(name, None)
        lines.append(line)
    return "".join(f"{line}\n" for line in (*lines, *with_versions([], missing)))
