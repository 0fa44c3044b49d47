"""Sets of packages that resolve, and the releases between two versions."""

import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from dsci.bisection.candidate import Candidate
from dsci.engine.core.plan import OWN_PYTHON, Plan
from dsci.engine.core.shell import Shell
from dsci.engine.prepare.packages.uv import Resolution, index_options, run_uv
from dsci.host.downloads import Downloader
from dsci.host.files import digest
from dsci.model.errors import Failure
from dsci.model.job import TORCH_FAMILY
from dsci.project.requirement_files import python_markers, read_lock, read_requirements, with_versions

Versions = Mapping[str, str]


@dataclass
class Packages:
    plan: Plan
    shell: Shell
    folder: Path
    _resolved: dict[str, dict[str, str] | None] = field(default_factory=dict)
    _files: dict[str, set[tuple[Version, bool]]] = field(default_factory=dict)

    @cached_property
    def locked(self) -> dict[str, str]:
        plan = self.plan
        if plan.stack.as_of:
            return {}
        lock = read_lock(plan.pins.stack_lock(plan.stack), python_markers(plan.python))
        return {name: locked.version for name, locked in lock.items()}

    @cached_property
    def asked_for(self) -> set[str]:
        """The packages that the stack's input names. The others are only there for these."""
        wanted = read_requirements(self.plan.pins.stack_input(self.plan.stack))
        return {canonicalize_name(item.name) for item in wanted}

    def of(self, candidate: Candidate) -> dict[str, str]:
        return self.locked | dict(candidate.versions)

    def moved(self, one: Candidate, other: Candidate) -> list[str]:
        before, after = self.of(one), self.of(other)
        return sorted(name for name in {*before, *after} if before.get(name) != after.get(name))

    def beyond_lock(self, versions: Versions) -> dict[str, str]:
        return {name: version for name, version in versions.items() if version != self.locked.get(name)}

    def changed(self, start: Candidate, pins: Versions, towards: Candidate) -> Candidate | None:
        """`start` with these versions, or None if no set of packages has them. Empty means not installed.

        Other packages move only if they must, and then to their version in `towards` if that fits.
        """
        preferred = {name: version for name, version in {**self.of(start), **pins}.items() if version}
        pins = {name: version for name, version in pins.items() if version}
        target = self.of(towards)
        for known in (start, towards):
            if preferred == self.of(known):
                return start.with_versions(dict(known.versions))
        free = {*self.moved(start, towards), *dict(start.versions)}
        if (found := self._resolve(pins, preferred, free)) is None:
            return None
        followers = {
            name: target[name]
            for name, version in found.items()
            if name in target and version not in (preferred.get(name), target[name])
        }
        if followers:
            found = self._resolve(pins, {**preferred, **followers}, free) or found
        return start.with_versions(self.beyond_lock(found))

    def closure(self, pins: Versions, wishes: Versions) -> dict[str, str] | None:
        """All that differs from the lock with these pins, and the wishes that fit. None in a conflict."""
        found = self._resolve(pins, {**self.locked, **wishes, **pins}, wishes)
        return None if found is None else self.beyond_lock(found)

    def releases(self, name: str, good: str, bad: str) -> list[str]:
        """From `good` to `bad`, up or down, with the final releases between them."""
        low, high = sorted(map(Version, (good, bad)))
        between = sorted(
            {
                version
                for version, _ in self._published(name)
                if low < version < high and not version.is_prerelease
            }
        )
        # A local version such as 2.10.0+cu126 sorts after its own release.
        between = [version for version in between if version.public not in (low.public, high.public)]
        return [good, *map(str, between if Version(good) == low else between[::-1]), bad]

    def is_yanked(self, name: str, version: str) -> bool:
        return (Version(version), True) in self._published(name)

    def _published(self, name: str) -> set[tuple[Version, bool]]:
        if name not in self._files:
            self._files[name] = set(self._list_files(name))
        return self._files[name]

    def _list_files(self, name: str) -> Iterator[tuple[Version, bool]]:
        """Each file's version, and whether its makers have withdrawn it."""
        options = self.plan.options
        files = [(path.name, False) for path in options.wheelhouse.iterdir()] if options.wheelhouse else []
        if not options.offline:
            offered = self.shell.with_retries(lambda: Downloader(self.shell.variables).files_of(name))
            files += [(file.filename, file.is_yanked) for file in offered]
        for filename, is_yanked in files:
            parse = parse_wheel_filename if filename.endswith(".whl") else parse_sdist_filename
            with suppress(ValueError):
                project, version, *_ = parse(filename)
                if project == name:
                    yield version, is_yanked

    def _resolve(self, pins: Versions, preferred: Versions, free: Collection[str]) -> dict[str, str] | None:
        """`free` names the packages that the stack's input may not hold in place."""
        key = digest(pins, preferred, sorted(free))
        if key not in self._resolved:
            self._resolved[key] = self._ask_uv(pins, preferred, free)
        return self._resolved[key]

    def _ask_uv(self, pins: Versions, preferred: Versions, free: Collection[str]) -> dict[str, str] | None:
        plan = self.plan
        wanted = read_requirements(plan.pins.stack_input(plan.stack))
        wanted += [Requirement(name) for name in preferred if name not in self.locked]
        for item in wanted:
            name = canonicalize_name(item.name)
            if name in free or (name in TORCH_FAMILY and "torch" in free):
                item.specifier = SpecifierSet()
        self.folder.mkdir(exist_ok=True)
        resolution = Resolution(plan.pins, plan.job, plan.stack, with_versions(wanted, pins), self.folder)
        resolution.write_inputs()
        resolution.output.write_text("".join(f"{name}=={version}\n" for name, version in preferred.items()))
        python = ["--python", sys.executable]
        if plan.python != OWN_PYTHON:
            # uv would take X.Y for X.Y.0, which some locked packages refuse.
            python += ["--python-version", python_markers(plan.python)["python_full_version"]]
        try:
            run_uv(self.shell, "Resolving the packages", resolution.command(*python, *index_options(plan)))
        except Failure as failure:
            # Anything else, such as an index that is down, says nothing about these versions.
            if not any(words in failure.cause.detail for words in ("No solution found", "Failed to build")):
                raise
            return None
        lock = read_lock(resolution.output, python_markers(plan.python))
        # What only this set needs is left to the run's own resolution.
        return {name: item.version for name, item in lock.items() if name in {*preferred, *self.locked}}
