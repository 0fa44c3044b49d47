"""The step that checks the sign-offs of a branch's commits."""

import os
import re
from dataclasses import dataclass

from dsci.engine.actions.pull_request import GitHub
from dsci.engine.core.step import Description
from dsci.engine.prepare.prepared import Check
from dsci.host import actions
from dsci.host.actions import MergeGroup, PullRequest, read_event
from dsci.host.git import Git
from dsci.model.errors import Failure
from dsci.model.job import CheckSignOffs
from dsci.model.sign_off import Commit, Person, sign_off_fault
from dsci.model.source import Checkout

_FIELDS = ("%H", "%P", "%an", "%ae", "%cn", "%ce", "%B")


@dataclass(frozen=True)
class VerifySignOffs(Check):
    action: CheckSignOffs

    @property
    def name(self) -> str:
        return f"check {self.action.name}"

    def perform(self) -> None:
        if self._git.text("rev-parse", "--is-shallow-repository") == "true":
            raise Failure(
                f"{self._git.folder} lacks its history.", "In a shallow clone, run `git fetch --unshallow`."
            )
        event = read_event() if actions.event_name() in ("pull_request", "merge_group") else None
        if event and event.pull_request:
            self._check_pull_request(event.pull_request)
        elif event and event.merge_group:
            self._check_queue_entry(event.merge_group)
        elif event:
            raise Failure(f"The {actions.event_name()} event names no commits.")
        else:
            self._check_branch()

    def describe(self) -> Description:
        yield f"Reads the commits that the checkout adds to {self.action.base}, or those of GitHub's event."

    def _check_branch(self) -> None:
        base = self._base()
        commits = self._log("HEAD", f"^{base}")
        if not commits:
            self.shell.log.note(f"This branch adds no commit to {base}, so there is nothing to sign off.")
        if any(commit.claims_a_bot for commit in _faulty(commits)):
            self.shell.log.note("Commits by bots are exempt. In CI, GitHub must confirm that they are bots.")
        faulty = [commit for commit in _faulty(commits) if not commit.claims_a_bot]
        self._conclude(commits, faulty, base)

    def _check_pull_request(self, request: PullRequest) -> None:
        # The event's base may be older than commits of the base branch that the pull request has merged in.
        branch = f"refs/remotes/origin/{request.base.ref}"
        known = [f"^{branch}"] if self._git.find_commit(branch) else []
        commits = self._log(request.head.sha, f"^{request.base.sha}", *known)
        if not commits:
            raise Failure("The pull request has no commit.")
        github, faulty = self._github(), _faulty(commits)
        if faulty and github.dco_app_accepts(request.head.sha):
            faulty = []
        self._conclude(commits, [commit for commit in faulty if not github.is_by_bot(commit)])

    def _check_queue_entry(self, group: MergeGroup) -> None:
        if not (numbers := re.findall(r"[/-]pr-(\d+)(?=$|[/-])", group.head_ref)):
            raise Failure(f"The merge queue's branch {group.head_ref!r} names no pull request.")
        github = self._github()
        # A queue that squashes leaves only its own commit in the checkout.
        head, requested = github.pull_request(int(numbers[-1]))
        known = {group.head_sha, *(commit.sha for commit in requested)}
        others = [item for item in self._log(group.head_sha, f"^{group.base_sha}") if item.sha not in known]
        faulty = _faulty(requested)
        if faulty and github.dco_app_accepts(head):
            faulty = []
        faulty = [commit for commit in (*faulty, *_faulty(others)) if not github.is_by_bot(commit)]
        self._conclude([*requested, *others], faulty)

    def _conclude(self, commits: list[Commit], faulty: list[Commit], base: str = "") -> None:
        if faulty:
            raise Failure(
                f"{len(faulty)} of {len(commits)} commits are not signed off.",
                f"`git rebase --signoff {base or self.action.base}` signs off the branch as you.",
                detail="\n".join(
                    f"{item.sha[:12]} {item.subject}: {sign_off_fault(item)}" for item in faulty
                ),
            )
        self.shell.log.say(f"{len(commits)} commits are signed off or exempt.")

    def _base(self) -> str:
        if typed := self.plan.options.changed:
            self._git.commit_of(typed)
            return typed
        name = self.action.base
        cure = f"Fetch it from DeepSpeed's repository, as origin/{name} or upstream/{name}."
        base = self._git.base_branch(cure, name)
        if base == self._git.current_branch():
            raise Failure(f"This repository has no other {name} to compare {base} with.", cure)
        return base

    def _log(self, *revisions: str) -> list[Commit]:
        options = ("-z", "--no-show-signature", "--encoding=UTF-8", f"--format={'%x00'.join(_FIELDS)}")
        listing = self._git.text("log", *options, "--end-of-options", *revisions, "--")
        fields = iter(listing.split("\0")[:-1])
        return [
            Commit(sha, Person(*people[:2]), Person(*people[2:]), message, " " in parents)
            for sha, parents, *people, message in zip(*[fields] * len(_FIELDS), strict=True)
        ]

    def _github(self) -> GitHub:
        return GitHub(os.environ.get("GITHUB_REPOSITORY", ""), self.shell.log)

    @property
    def _git(self) -> Git:
        assert isinstance(self.plan.source, Checkout), "check_definition refuses any other source"
        return Git(self.plan.source.path, self.shell.variables)


def _faulty(commits: list[Commit]) -> list[Commit]:
    return [commit for commit in commits if not commit.is_merge and sign_off_fault(commit)]
