"""The one check of whether something that was made earlier can be used again. It says what differs."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from dsci.host.files import digest, remove
from dsci.host.json_files import read_cached_json, write_json
from dsci.store.entries import ensure_entry, is_whole

T = TypeVar("T")
# All that a thing is made from, as plain data. The names are shown to users: {"the compilers": ...}
Inputs = Mapping[str, object]

_DIGEST = re.compile(r"[0-9a-f]{16}")
_MOST_SHOWN = 8


def fingerprint(inputs: Inputs) -> dict[str, str]:
    """Digests only, because a variable may hold a secret."""
    return {name: digest(value) for name, value in inputs.items()}


def differences(before: Mapping[str, str] | None, now: Mapping[str, str]) -> str:
    """How two fingerprints differ, such as "torch 2.9.0 -> 2.10.0; setup.py changed". Empty if they don't."""
    if before is None:
        return "there is none yet"
    changes = [
        _change(name, before.get(name), now.get(name))
        for name in sorted({*before, *now})
        if before.get(name) != now.get(name)
    ]
    rest = [f"and {len(changes) - _MOST_SHOWN} more"] if len(changes) > _MOST_SHOWN else []
    return "; ".join([*changes[:_MOST_SHOWN], *rest])


def _change(name: str, old: str | None, new: str | None) -> str:
    if _DIGEST.fullmatch(old or new or ""):
        return f"{name} changed"
    return f"{name} {old or 'absent'} -> {new or 'absent'}"


@dataclass(frozen=True)
class Made(Generic[T]):
    value: T
    fingerprint: dict[str, str]

    @property
    def key(self) -> str:
        return digest(self.fingerprint)


@dataclass(frozen=True)
class Reusable(Generic[T]):
    """A folder that keeps the last thing made in it, and a value that describes that thing."""

    folder: Path
    shape: type[T]
    # The inputs as they are now. The value says which ones count, such as the files that a compiler read.
    inputs_of: Callable[[T], Inputs]
    # Why the thing must be made again even from the same inputs. Empty if there is no such reason.
    objection_to: Callable[[T], str] = lambda _: ""

    def find(self) -> Made[T] | str:
        """The earlier thing if it can be used again, or else the reason why not."""
        generic: Any = Made
        earlier: Made[T] | None = read_cached_json(self._file, generic[self.shape])
        if not earlier:
            return "there is none yet"
        if not is_whole(self.folder):
            return "the earlier one is damaged"
        reason = self.objection_to(earlier.value)
        return reason or differences(earlier.fingerprint, self._fingerprint(earlier.value)) or earlier

    def make(self, fill: Callable[[Path], T]) -> Made[T]:
        """Have `fill` make the thing in the emptied folder."""
        made: list[Made[T]] = []

        def fill_and_describe(folder: Path) -> None:
            value = fill(folder)
            made.append(Made(value, self._fingerprint(value)))
            write_json(self._file, made[0])

        remove(self.folder)
        ensure_entry(self.folder, fill_and_describe)
        return made[0]

    @property
    def _file(self) -> Path:
        return self.folder / "made.json"

    def _fingerprint(self, value: T) -> dict[str, str]:
        return fingerprint(self.inputs_of(value))
