"""The three things that `--source` can name, and recognising a checkout."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from dsci.model.errors import Failure
from dsci.model.names import checked_ref

_VERSION = re.compile(r"(?:deepspeed==|v)?(\d+\.\d+\.\d+(?:\.?[a-z]+\d+)?)", re.IGNORECASE)
# The first `@` of a URL may end a user name; a ref follows the one in its path.
_REMOTE = re.compile(r"(?P<url>(?:[a-z][a-z+]*://[^/]*/|[\w.-]+@[\w.-]+:)[^@]*)(?:@(?P<ref>.*))?")
_LANDMARKS = ("setup.py", "version.txt", "op_builder", "deepspeed")


@dataclass(frozen=True)
class Checkout:
    path: Path

    def __str__(self) -> str:
        return str(self.path)


@dataclass(frozen=True)
class Release:
    version: str

    def __str__(self) -> str:
        return self.version


@dataclass(frozen=True)
class GitRef:
    url: str
    ref: str

    def __str__(self) -> str:
        return f"{self.url}@{self.ref}"


Source = Checkout | Release | GitRef


def parse_source(text: str, typed_in: Path) -> Source:
    if remote := _REMOTE.fullmatch(text.removeprefix("git+")):
        return GitRef(remote["url"], checked_ref(remote["ref"] or "HEAD"))
    path = typed_in / os.path.expanduser(text)
    if path.is_dir():
        return Checkout(path.resolve())
    if version := _VERSION.fullmatch(text):
        return Release(version[1])
    repository, _, ref = str(path).rpartition("@")
    if repository and Path(repository).is_dir():
        return GitRef(str(Path(repository).resolve()), checked_ref(ref))
    raise Failure(
        f"--source {text!r} is not a folder, a version or a git URL.",
        "Give a DeepSpeed checkout, a release such as 0.20.3, or URL@REF.",
    )


def missing_landmarks(folder: Path) -> list[str]:
    return [name for name in _LANDMARKS if not (folder / name).exists()]


def enclosing_checkout(folder: Path) -> Path | None:
    """The DeepSpeed checkout that `folder` is in, if any."""
    return next((parent for parent in (folder, *folder.parents) if not missing_landmarks(parent)), None)
