"""What a hand-written workflow asks pip for, against the job's pins."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from dsci.model.job import TORCH_FAMILY, Job
from dsci.project.pins import Pins
from dsci.project.requirement_files import python_markers, read_lock, read_requirements

_INSTALLERS = ("pip", "setuptools", "wheel", "virtualenv")
_WATCHED = ("torch", "transformers")
_TAKE_A_VALUE = re.compile(
    r"-[icft]|--((extra-)?index-url|cache-dir|find-links|target|constraint|config-settings)"
)
_RELEASE = re.compile(r"\d+(\.\d+)+")


@dataclass
class PackageComparison:
    job: Job
    pins: Pins
    # The workflow's variables, among which a script may look up a version.
    settings: Mapping[str, str]

    @cached_property
    def _versions(self) -> dict[str, str]:
        """The job's packages. One that is not pinned to a version has an empty one."""
        stack = self.job.stacks[0]
        found = {
            str(canonicalize_name(item.name)): next(
                (one.version for one in item.specifier if one.operator == "=="), ""
            )
            for item in read_requirements(self.pins.stack_input(stack))
        }
        if not stack.as_of and (lock := self.pins.stack_lock(stack)).exists():
            found |= {
                name: one.version for name, one in read_lock(lock, python_markers(stack.pythons[0])).items()
            }
        return found | (
            dict.fromkeys(TORCH_FAMILY, "") | {"torch": stack.image_torch} if stack.image_torch else {}
        )

    def of_install(self, arguments: Sequence[str]) -> Iterator[str]:
        for before, word in zip(["", *arguments], arguments, strict=False):
            if before in ("-r", "--requirement"):
                extra = re.fullmatch(r"(?:\./)?requirements/requirements(?:-(\w+))?\.txt", word)
                yield from self._of_extras(extra[1] or "") if extra else [f"loses packages: those of {word}"]
            elif word.startswith("-") or _TAKE_A_VALUE.fullmatch(before):
                continue
            elif own := re.fullmatch(r"\./?(?:\[(.*)\])?", word):
                yield from self._of_extras(own[1] or "")
            else:
                yield from self._of_requirement(word)

    def of_version(self, name: str, wanted: str) -> Iterator[str]:
        """Only as many parts are compared as both versions have."""
        old, new = (_RELEASE.match(text) for text in (wanted, self._versions.get(name, "")))
        if old and new:
            parts = list(zip(Version(old[0]).release, Version(new[0]).release, strict=False))
            if difference := next((after - before for before, after in parts if before != after), 0):
                yield f"{'lowers' if difference < 0 else 'raises'} pin: {name} {old[0]} -> {new[0]}"

    def _of_extras(self, names: str) -> Iterator[str]:
        lacking = [name for name in re.findall(r"[\w-]+", names) if name not in self.job.build.extras]
        yield from (f"loses packages: those of DeepSpeed's extra {name}" for name in lacking)

    def _of_requirement(self, word: str) -> Iterator[str]:
        text, is_variable, _ = word.partition("==$")
        try:
            wanted = Requirement(text)
        except InvalidRequirement:
            yield f"loses package: {word}"
            return
        name = canonicalize_name(wanted.name)
        # Without a lock, nothing says what the pins bring along.
        if name not in (*self._versions, *_INSTALLERS) and not self.job.stacks[0].as_of:
            yield f"loses package: {word}"
        for bound in wanted.specifier:
            lines = self.of_version(name, bound.version) if bound.operator in ("==", ">=", ">", "~=") else ()
            yield from (line for line in lines if bound.operator == "==" or line.startswith("lowers"))
        if name in _WATCHED and not (wanted.specifier or is_variable) and self._versions.get(name):
            yield f"pins {name} at {self._versions[name]}, where pip took the newest"
        if is_variable:
            # As in DEFAULT_TORCH_PRESET: 2.10.0-cpu
            for setting, value in self.settings.items():
                if f"_{name.replace('-', '_')}_" in f"_{setting.lower()}_":
                    yield from self.of_version(name, value)
