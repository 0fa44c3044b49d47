"""The step that brings DeepSpeed and the companions into the workspace."""

from collections.abc import Iterator
from pathlib import Path

from dsci.engine.core.plan import Plan
from dsci.engine.core.run import Command, Run
from dsci.engine.prepare.sources import added_tests, git
from dsci.engine.prepare.sources.release import unpacked_release
from dsci.engine.prepare.sources.suitability import (
    check_is_deepspeed,
    check_suits,
    check_unpinned_imports,
    version_of,
)
from dsci.engine.prepare.sources.tree import Tree, copy_into_workspace
from dsci.model.job import DEEPSPEED, Companion
from dsci.model.record import Revision
from dsci.model.source import Checkout, GitRef, Release
from dsci.project.pins import repositories


def companion_remote(plan: Plan, companion: Companion) -> GitRef:
    return GitRef(repositories()[companion.name].url, plan.companion_ref(companion))


def preview(plan: Plan) -> Iterator[str | Command]:
    kind = "the sdist of DeepSpeed " if isinstance(plan.source, Release) else ""
    yield f"Copies {kind}{plan.source} to {plan.workspace.tree(DEEPSPEED)}."
    if isinstance(plan.source, GitRef):
        yield git.fetch_command(plan.source)
    for companion in plan.companions:
        yield git.fetch_command(companion_remote(plan, companion))
        if companion.path_variable:
            yield f"{companion.path_variable}=<the checkout of {companion.name}>"
    yield from added_tests.preview(plan)


def fetch_sources(run: Run) -> dict[str, Tree]:
    root, revision = _deepspeed(run)
    check_is_deepspeed(root)
    revision.version = version_of(root)
    run.record.revisions[DEEPSPEED] = revision
    check_suits(run.plan, root)
    trees = {DEEPSPEED: copy_into_workspace(run, DEEPSPEED, root, revision)}
    if run.plan.options.shard:
        revision.content = trees[DEEPSPEED].digest()
    for companion in run.plan.companions:
        remote = companion_remote(run.plan, companion)
        root, commit = git.checkout(run, companion.name, remote, companion.submodules)
        revision = run.record.revisions[companion.name] = Revision(remote.url, commit)
        if remote.ref != (pin := run.plan.companion_pin(companion)):
            revision.pinned = pin or "the locked release"
            run.say(f"{companion.name} is at {commit} ({remote.ref}), not at its pin, {revision.pinned}.")
            check_unpinned_imports(run.plan, companion, root, trees[DEEPSPEED].root)
        if companion.path_variable:
            run.variables[companion.path_variable] = str(root)
        if companion.install:
            trees[companion.name] = copy_into_workspace(run, companion.name, root, revision)
    added_tests.add_tests(run)
    return trees


def _deepspeed(run: Run) -> tuple[Path, Revision]:
    source = run.plan.source
    if isinstance(source, Checkout):
        return source.path, Revision(str(source.path))
    if isinstance(source, Release):
        return unpacked_release(run, source.version), Revision("sdist")
    root, commit = git.checkout(run, DEEPSPEED, source)
    return root, Revision(source.url, commit)
