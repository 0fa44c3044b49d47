"""The step that compares a release's tag with version.txt."""

import os
import re
from dataclasses import dataclass

from packaging.version import InvalidVersion, Version

from dsci.engine.core.step import Description
from dsci.engine.prepare.prepared import Check
from dsci.engine.prepare.sources.suitability import version_of
from dsci.host.git import Git
from dsci.model.errors import Failure
from dsci.model.job import DEEPSPEED, CheckReleaseTag
from dsci.model.source import Checkout, GitRef, Release

_RELEASE_TAG = re.compile(r"v.*\..*\..*")


@dataclass(frozen=True)
class VerifyReleaseTag(Check):
    action: CheckReleaseTag

    @property
    def name(self) -> str:
        return f"check {self.action.name}"

    def perform(self) -> None:
        version = version_of(self.prepared.trees[DEEPSPEED].root)
        tags = [tag for tag in self._tags() if _RELEASE_TAG.fullmatch(tag)]
        if not tags:
            raise Failure(
                f"{self.plan.source} is not at a release's tag.",
                f"version.txt says {version}, so `git tag v{version}` would make it one.",
            )
        for tag in tags:
            if not _is_version(tag, version):
                raise Failure(
                    f"The tag is {tag}, and version.txt says {version}.", file="version.txt", line=1
                )
        self.shell.log.say(f"The tag {tags[0]} matches version.txt.")

    def describe(self) -> Description:
        yield "Compares version.txt with the tag that GitHub's event names, or else with the source's tags."

    def _tags(self) -> list[str]:
        match self.plan.source:
            case Release():
                return []
            case GitRef(_, ref):
                return [ref.removeprefix("refs/tags/")]
            case Checkout(path):
                return self._tags_of_checkout(Git(path, self.shell.variables))

    def _tags_of_checkout(self, git: Git) -> list[str]:
        if git.ask("status", "--porcelain", "--", "version.txt"):
            raise Failure("version.txt has a change that no tag has.", "Commit it, and tag that commit.")
        tags = (git.ask("tag", "--no-column", "--points-at", "HEAD") or "").split()
        ref = os.environ.get("GITHUB_REF", "")
        if not ref.startswith("refs/tags/"):
            return tags
        if (pushed := ref.removeprefix("refs/tags/")) not in tags:
            raise Failure(
                f"{pushed} was pushed, and the checkout is at another commit.",
                "Check out the tag: give actions/checkout no `ref`.",
            )
        return [pushed]


def _is_version(tag: str, version: str) -> bool:
    try:
        return Version(tag) == Version(version)
    except InvalidVersion:
        return False
