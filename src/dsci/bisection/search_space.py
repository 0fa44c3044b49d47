"""All that can differ between the two ends: DeepSpeed, the companions and the packages."""

import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from packaging.utils import canonicalize_name

from dsci.bisection.candidate import WORKING_TREE, Candidate, is_commit
from dsci.bisection.packages import Packages
from dsci.bisection.repository import PrivateRepository
from dsci.bisection.request import End
from dsci.engine.core.plan import Plan
from dsci.engine.core.shell import Shell
from dsci.engine.prepare.packages.uv import excluded_packages, packages_from_source
from dsci.engine.prepare.sources.working_tree import WorkingTree
from dsci.host.files import digest, file_sha256
from dsci.model.errors import Failure
from dsci.model.job import DEEPSPEED
from dsci.model.options import Options
from dsci.model.record import Revision
from dsci.model.source import Checkout, GitRef, Release
from dsci.project.project import Project

_RELEASE = re.compile(r"\d+\.\d+\.\d+(\.?[a-z]+\d+)?")


@dataclass
class SearchSpace:
    plan: Plan
    shell: Shell
    folder: Path
    notes: list[str] = field(default_factory=list)
    _repositories: dict[str, PrivateRepository] = field(default_factory=dict)

    @cached_property
    def packages(self) -> Packages:
        return Packages(self.plan, self.shell, self.folder / "resolving")

    def repository(self, name: str) -> PrivateRepository:
        if name not in self._repositories:
            self._repositories[name] = PrivateRepository(
                self.shell, self.folder / name, self._origin(name)
            ).open()
        return self._repositories[name]

    def ends(self, good: End, bad: End) -> tuple[Candidate, Candidate]:
        """What an end does not say is as at the bad end, and what that does not say is as in a run now."""
        first, last = {}, {}
        first[DEEPSPEED], last[DEEPSPEED] = self._deepspeed_ends(good, bad)
        good, bad = self._with_own_pins(good, first[DEEPSPEED]), self._with_own_pins(bad, last[DEEPSPEED])
        for companion in self.plan.job.companions:
            if refs := self._companion_ends(companion.name, good, bad):
                first[companion.name], last[companion.name] = refs
        versions = self._package_ends(good, bad, from_git=list(last))
        return (
            Candidate(()).with_revisions(first).with_versions(versions[0]),
            Candidate(()).with_revisions(last).with_versions(versions[1]),
        )

    def moved(self, good: Candidate, bad: Candidate) -> list[str]:
        """DeepSpeed, then the companions, then the packages."""
        projects = [name for name, revision in good.revisions if dict(bad.revisions)[name] != revision]
        return [*sorted(projects, key=lambda name: name != DEEPSPEED), *self.packages.moved(good, bad)]

    def value(self, candidate: Candidate, name: str) -> str:
        return (self.packages.of(candidate) | dict(candidate.revisions)).get(name, "")

    def mixed(self, good: Candidate, bad: Candidate, names: list[str]) -> Candidate | None:
        """The good end, with these things as they are at the bad end."""
        revisions = {name: revision for name, revision in bad.revisions if name in names}
        pins = {name: self.value(bad, name) for name in names if name not in revisions}
        return self.packages.changed(good.with_revisions(revisions), pins, bad)

    def options_for(self, candidate: Candidate, private: bool) -> Options:
        """With `private`, DeepSpeed's commit is checked out here, which is quicker than naming it."""
        plan, revisions = self.plan, dict(candidate.revisions)
        revision = revisions.pop(DEEPSPEED)
        if revision == WORKING_TREE:
            source = str(plan.source)
        elif not is_commit(revision):
            source = revision
        elif private:
            # The commit is part of DeepSpeed's version, so each new HEAD would cost a wheel and an install.
            source = str(self.repository(DEEPSPEED).check_out(revision, keep_head=plan.installs_deepspeed))
        else:
            source = f"{self._origin(DEEPSPEED)}@{revision}"
        pins = {companion.name: plan.companion_pin(companion) for companion in plan.job.companions}
        refs = tuple((name, commit) for name, commit in revisions.items() if commit != pins[name])
        return replace(plan.options, source=source, refs=refs, versions=candidate.versions)

    def head(self) -> str:
        """The commit that the uncommitted changes are on top of."""
        return self.repository(DEEPSPEED).commit_of("HEAD")

    @cached_property
    def uncommitted(self) -> str:
        """A digest of the checkout's files if it has uncommitted changes, or else empty."""
        if not (isinstance(source := self.plan.source, Checkout) and (source.path / ".git").exists()):
            return ""
        tree = WorkingTree(source.path, self.shell.variables)
        skip = [folder for folder in self.plan.home.own_folders if source.path in folder.parents]
        untracked = tree.untracked_files(skip)
        if not (untracked or tree.has_changed_tracked_files()):
            return ""
        paths = sorted(source.path / name for name in (*tree.tracked_files(skip), *untracked))
        return digest([(ascii(path), file_sha256(path)) for path in paths if path.is_file()])

    def _origin(self, name: str) -> Path | str:
        match self.plan.source if name == DEEPSPEED else None:
            case Checkout(path):
                return path
            case GitRef(url, _):
                return Path(url) if url.startswith("/") else url
        return self.plan.pins.repository(name).url

    def _deepspeed_ends(self, good: End, bad: End) -> tuple[str, str]:
        source, red = self.plan.source, bad.revisions.get(DEEPSPEED)
        first, last = _revision(good, DEEPSPEED), _revision(bad, DEEPSPEED)
        if isinstance(source, Release):
            last = (last or source.version).removeprefix("v")
            first = (first or last).removeprefix("v")
            if all(_RELEASE.fullmatch(end) for end in (first, last)):
                return first, last
        elif isinstance(source, Checkout) and not (source.path / ".git").exists() and not (first or last):
            return WORKING_TREE, WORKING_TREE
        repository = self.repository(DEEPSPEED)
        last = repository.commit_of(last or (source.ref if isinstance(source, GitRef) else "HEAD"))
        if DEEPSPEED not in bad.named_refs and (not red or red.uncommitted_changes):
            if self.uncommitted and last == self.head():
                last = WORKING_TREE
            elif red:
                self.notes.append("The red run's uncommitted changes are gone, so its commit stands for it.")
        green = good.revisions.get(DEEPSPEED)
        if green and green.uncommitted_changes and DEEPSPEED not in good.named_refs:
            self.notes.append("The green run had uncommitted changes. Its commit stands for it.")
        return repository.commit_of(first) if first else last, last

    def _companion_ends(self, name: str, good: End, bad: End) -> tuple[str, str] | None:
        """None for a companion that is not used, or that is a package of the lock at both ends."""
        plan = self.plan
        companion = next(item for item in plan.job.companions if item.name == name)
        package = canonicalize_name(plan.pins.repository(name).package)
        now = plan.companion_remote(companion).ref
        if now and companion not in plan.companions:
            return None
        first, last = _revision(good, name), _revision(bad, name) or now
        if not (first or last):
            return None
        # A release stands as its tag where the other end has a commit.
        last = last or bad.packages.get(package) or self.packages.locked.get(package, "HEAD")
        first = first or good.named_versions.get(package) or good.packages.get(package) or last
        if first == last and is_commit(last):
            return first, last
        return self.repository(name).commit_of(first), self.repository(name).commit_of(last)

    def _package_ends(self, good: End, bad: End, from_git: list[str]) -> list[dict[str, str]]:
        plan, packages = self.plan, self.packages
        not_packages = {
            *packages_from_source(plan.pins, plan.job, plan.stack),
            *excluded_packages(plan.job, plan.stack),
            *(canonicalize_name(plan.pins.repository(name).package) for name in from_git),
        }
        # With the host's torch, the host has chosen most packages too.
        green, red = ({} if plan.uses_host_torch else end.packages for end in (good, bad))
        # What a source asked for beyond the lock is installed for it again, and counts only if it moved.
        counted = {*packages.locked, *(name for name in green if green[name] != red.get(name))} - not_packages
        last = {name: version for name, version in red.items() if name in counted}
        last.update(plan.options.versions)
        first = {name: version for name, version in green.items() if name in {*counted, *last}} or last
        return [
            self._resolving(
                recorded, {name: pin for name, pin in end.named_versions.items() if name not in not_packages}
            )
            for recorded, end in ((first, good), (last, bad))
        ]

    def _resolving(self, recorded: dict[str, str], named: dict[str, str]) -> dict[str, str]:
        """All that differs from the lock with these versions. The named ones win over the recorded."""
        packages = self.packages
        versions = packages.beyond_lock({**recorded, **named})
        if not versions:
            return {}
        if (found := packages.closure({**versions, **named}, versions)) is not None:
            return found
        # A companion from git may have replaced packages that its locked release holds back.
        if (found := packages.closure(named, versions)) is None:
            pins = ", ".join(f"{name}=={version}" for name, version in named.items())
            raise Failure(
                f"No set of packages for {self.plan.job.name} has {pins or 'the recorded versions'}."
            )
        if lost := [f"{name} {version}" for name, version in versions.items() if found.get(name) != version]:
            self.notes.append(
                f"These were installed then, but do not resolve with the rest: {', '.join(lost)}."
            )
        return found

    def _with_own_pins(self, end: End, commit: str) -> End:
        """A commit that the user names brings the pins that it has in `.dsci`, where they are not today's."""
        if DEEPSPEED not in end.named_refs or not (is_commit(commit) and self.plan.project.checkout):
            return end
        now = self.plan
        then = replace(now, project=Project.find(self.repository(DEEPSPEED).check_out(commit)))
        if then.pins.stack_lock(then.stack).exists():
            locked = replace(self.packages, plan=then).locked
            if locked != self.packages.locked:
                end = replace(end, packages=locked | dict(now.options.versions))
        pinned = {
            item.name: then.companion_pin(item)
            for item in now.companions
            if item.name in then.pins.repositories and item.name not in dict(now.options.refs)
            if then.companion_pin(item) not in ("", now.companion_pin(item))
        }
        return replace(end, named_refs=pinned | end.named_refs)


def _revision(end: End, name: str) -> str:
    recorded = end.revisions.get(name, Revision(""))
    return end.named_refs.get(name) or (recorded.version if recorded.origin == "sdist" else recorded.commit)
