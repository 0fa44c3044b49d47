"""What a checkout has changed since its base."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from dsci.engine.actions.selection.versions import CommitFiles, WorkingFiles
from dsci.engine.core.plan import Plan
from dsci.host.git import Git
from dsci.model.errors import Failure
from dsci.model.source import Checkout
from dsci.store.home import Home


@dataclass(frozen=True)
class Change:
    # The branch that it would go into, and the commit at which it left that.
    branch: str
    base: CommitFiles
    now: WorkingFiles

    @classmethod
    def of(cls, checkout: Path, home: Home, branch: str = "", option: str = "--base") -> "Change":
        git = Git(checkout)
        branch = branch or git.base_branch(f"Name the base with {option} REF.")
        return cls(branch, CommitFiles(checkout, git.merge_base(branch)), WorkingFiles(checkout, home))

    @classmethod
    def of_plan(cls, plan: Plan) -> "Change":
        return cls.of(cls.checkout_of(plan), plan.home, plan.options.changed or "", "--changed")

    @staticmethod
    def checkout_of(plan: Plan) -> Path:
        if not (isinstance(plan.source, Checkout) and (plan.source.path / ".git").exists()):
            raise Failure(f"--changed needs a git checkout, and {plan.source} is none.")
        return plan.source.path

    @property
    def git(self) -> Git:
        return Git(self.now.root)

    @property
    def branch_on_github(self) -> str:
        """Empty if the base is only a commit."""
        ref = self.git.ask("rev-parse", "--verify", "--symbolic-full-name", "--end-of-options", self.branch)
        found = re.fullmatch(r"refs/(?:heads|remotes/[^/]+)/(.+)", ref or "")
        return found[1] if found else ""

    @cached_property
    def files(self) -> list[str]:
        """Uncommitted and untracked ones too."""
        return sorted(self.now.differs_from(self.base.id))
