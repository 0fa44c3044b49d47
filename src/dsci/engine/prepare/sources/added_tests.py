"""Test files that a job brings along, for a project that lacks them."""

from collections.abc import Iterator
from pathlib import Path

from dsci.engine.core.log import Log
from dsci.engine.core.plan import Plan
from dsci.host.files import remove
from dsci.model.errors import Failure
from dsci.model.job import Phase
from dsci.store.mirror import walk


def describe(plan: Plan) -> Iterator[str]:
    for phase in plan.phases:
        if phase.added_tests:
            yield f"Copies the files of {_origin(plan, phase)} to {_destination(plan, phase)}."


def add_tests(plan: Plan, log: Log) -> None:
    """Copy them into the workspace. The next run's copy of the project removes them again."""
    for phase in plan.phases:
        if not phase.added_tests:
            continue
        origin = _origin(plan, phase)
        for name in sorted(walk(origin, "", skip=())):
            target = _destination(plan, phase) / name
            verb = "replaces" if target.exists() else "adds"
            log.say(f"{phase.project}: the job {verb} {phase.folder}/{name}")
            target.parent.mkdir(parents=True, exist_ok=True)
            # Bytecode is matched to its source by size and whole seconds only.
            for stale in (target, *target.parent.glob(f"__pycache__/{target.stem}.*.pyc")):
                remove(stale)
            target.write_bytes((origin / name).read_bytes())


def _origin(plan: Plan, phase: Phase) -> Path:
    folder = plan.project.sessions.path(phase.added_tests)
    if not folder.is_dir():
        raise Failure(
            f"The phase {phase.name} adds the tests in {folder}, which is not a folder.",
            f"Correct its added_tests in {plan.project.file_of(plan.job)}.",
        )
    return folder


def _destination(plan: Plan, phase: Phase) -> Path:
    return plan.workspace.tree(phase.project) / phase.folder
