"""What a trial tests: one DeepSpeed, the companions' commits and a set of packages."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

# In place of a commit: the checkout as it is, with its uncommitted changes.
WORKING_TREE = "uncommitted changes"


@dataclass(frozen=True)
class Candidate:
    # DeepSpeed and each companion that comes from git, with its commit. DeepSpeed's may be a release.
    revisions: tuple[tuple[str, str], ...]
    # The packages that differ from the stack's lock, with their versions.
    versions: tuple[tuple[str, str], ...] = ()

    def with_revisions(self, revisions: Mapping[str, str]) -> "Candidate":
        return replace(self, revisions=tuple(sorted({**dict(self.revisions), **revisions}.items())))

    def with_versions(self, versions: Mapping[str, str]) -> "Candidate":
        return replace(self, versions=tuple(sorted(versions.items())))


def is_commit(revision: str) -> bool:
    return len(revision) == 40 and "." not in revision


def short(revision: str) -> str:
    return revision[:12] if is_commit(revision) else revision or "(none)"
