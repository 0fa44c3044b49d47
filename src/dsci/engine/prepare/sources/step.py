"""The step that brings DeepSpeed and the companions into the workspace."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from dsci.engine.core.plan import Plan
from dsci.engine.core.shell import Shell
from dsci.engine.core.step import Description
from dsci.engine.prepare.sources import added_tests, checkouts
from dsci.engine.prepare.sources.release import unpacked_release
from dsci.engine.prepare.sources.suitability import (
    check_is_deepspeed,
    check_named_tests,
    check_suits,
    check_unpinned_imports,
    version_of,
)
from dsci.engine.prepare.sources.tree import Tree, copy_into_workspace
from dsci.model.job import DEEPSPEED, Companion
from dsci.model.record import Revision
from dsci.model.source import Checkout, GitRef, Release


@dataclass(frozen=True)
class Sources:
    trees: Mapping[str, Tree]
    # They tell DeepSpeed where companions such as CUTLASS are.
    variables: Mapping[str, str]


@dataclass(frozen=True)
class FetchSources:
    plan: Plan
    shell: Shell
    name = "fetch sources"

    def perform(self) -> Sources:
        plan, log = self.plan, self.shell.log
        root, revision = self._fetch_deepspeed()
        check_is_deepspeed(root)
        revision.version = version_of(root)
        log.findings.revisions[DEEPSPEED] = revision
        check_suits(plan, root)
        trees = {DEEPSPEED: copy_into_workspace(plan, self.shell, DEEPSPEED, root, revision)}
        if plan.options.shard:
            revision.content = trees[DEEPSPEED].digest()
        variables = {}
        for companion in plan.companions:
            root, revision = self._fetch_companion(companion)
            if companion.path_variable:
                variables[companion.path_variable] = str(root)
            if companion.install:
                trees[companion.name] = copy_into_workspace(plan, self.shell, companion.name, root, revision)
        added_tests.add_tests(plan, log)
        check_named_tests(plan)
        return Sources(trees, variables)

    def describe(self) -> Description:
        plan = self.plan
        kind = "the sdist of DeepSpeed " if isinstance(plan.source, Release) else ""
        yield f"Copies {kind}{plan.source} to {plan.workspace.tree(DEEPSPEED)}."
        if isinstance(plan.source, GitRef):
            yield checkouts.first_fetch(plan, DEEPSPEED, plan.source)
        for companion in plan.companions:
            yield checkouts.first_fetch(plan, companion.name, plan.companion_remote(companion))
        yield from added_tests.describe(plan)

    def dry_result(self) -> Sources:
        plan = self.plan
        trees = {
            name: Tree(plan.workspace.tree(name), "", {})
            for name in (DEEPSPEED, *(item.name for item in plan.companions))
        }
        if isinstance(plan.source, Checkout):
            check_is_deepspeed(plan.source.path)
            check_suits(plan, plan.source.path)
        variables = {
            item.path_variable: f"<the checkout of {item.name}>"
            for item in plan.companions
            if item.path_variable
        }
        return Sources(trees, variables)

    def _fetch_deepspeed(self) -> tuple[Path, Revision]:
        source = self.plan.source
        if isinstance(source, Checkout):
            return source.path, Revision(str(source.path), copy=str(self.plan.workspace.tree(DEEPSPEED)))
        if isinstance(source, Release):
            return unpacked_release(self.plan, self.shell, source.version), Revision("sdist")
        root, commit = checkouts.checkout(self.plan, self.shell, DEEPSPEED, source)
        return root, Revision(source.url, commit)

    def _fetch_companion(self, companion: Companion) -> tuple[Path, Revision]:
        plan, log = self.plan, self.shell.log
        remote = plan.companion_remote(companion)
        root, commit = checkouts.checkout(plan, self.shell, companion.name, remote, companion.submodules)
        revision = log.findings.revisions[companion.name] = Revision(remote.url, commit)
        if remote.ref != (pin := plan.companion_pin(companion)):
            revision.pinned = pin or "the locked release"
            log.say(f"{companion.name} is at {commit} ({remote.ref}), not at its pin, {revision.pinned}.")
            check_unpinned_imports(plan, companion, root, plan.workspace.tree(DEEPSPEED))
        return root, revision
