"""`dsci init`: giving a DeepSpeed checkout the sessions, the tasks and the workflows."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from dsci.github.adopted import LIST_FILE, RELOCK, list_text
from dsci.github.comparison import check_names, differences, losses
from dsci.github.contributor_notes import suggested_changes
from dsci.github.generated import (
    is_generated,
    listed_names,
    read_text,
    render_adopted,
    shared_checks,
    version_reminder,
    workflow_files,
)
from dsci.github.package_source import PackageSource, package_source
from dsci.github.render import PACKAGE_FILE
from dsci.github.step_comparison import step_differences
from dsci.host.files import write_atomically
from dsci.model.errors import Failure
from dsci.model.job import Job
from dsci.model.source import enclosing_checkout, missing_landmarks
from dsci.project.pins import Pins
from dsci.project.project import Project
from dsci.report.plain import one_line

# DeepSpeed's hooks want these two lines in every Python file.
_LICENCE = "# SPDX-License-Identifier: Apache-2.0\n\n# DeepSpeed Team\n\n"
_NOXFILE = f"{_LICENCE}from dsci.commands.sessions import register_sessions\n\nregister_sessions()\n"
_TASKS = f'{_LICENCE}from dsci.commands.tasks import namespace\n\n__all__ = ["namespace"]\n'
_PACKAGE_NOTE = "# The deepspeed-ci that the workflows install. After a change, run `invoke workflows`.\n"


@dataclass(frozen=True)
class WantedWorkflows:
    """What the user asked for, beyond the workflows that the checkout has adopted already."""

    jobs: tuple[Job, ...] = ()
    everything: bool = False
    relock: bool = False


@dataclass(frozen=True)
class Adoption:
    root: Path
    # The files to write, by their paths from the root.
    changes: dict[str, bytes]
    # The workflows that it does not touch, each with the reason.
    left_alone: dict[str, str]
    # For each workflow that it replaces: how the new one differs.
    compared: dict[str, list[str]] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    # None if the checkout keeps the deepspeed-ci that it has.
    source: PackageSource | None = None

    @property
    def replaced(self) -> list[str]:
        return [name for name in self.changes if os.path.lexists(self.root / name)]

    def describe(self) -> Iterator[str]:
        counts = Counter(line for lines in self.compared.values() for line in lines)
        # Repeated for each workflow, these would bury what is lost.
        usual = [line for line, count in counts.items() if line.startswith("adds ") and count > 2]
        if usual:
            yield "In many of the workflows, and not repeated below:"
            yield from (f"  {line} ({counts[line]} workflows)" for line in usual)
        for name, lines in self.compared.items():
            own = [line for line in dict.fromkeys([*losses(lines), *lines]) if line not in usual]
            yield f"{name}:" if own else f"{name}: no {'other ' if lines else ''}difference"
            yield from (f"  {one_line(line, 200)}" for line in own)
        if self.compared:
            losing = sum(bool(losses(lines)) for lines in self.compared.values()) or "none"
            yield f"Of {len(self.compared)} to replace, {losing} would lose something or lower a pin."
        for reason in dict.fromkeys(self.left_alone.values()):
            yield f"Left alone, as {reason}:"
            yield from (f"  {name}" for name, own in self.left_alone.items() if own == reason)
        yield from self.warnings

    def next_steps(self) -> Iterator[str]:
        """What is left for the user once the files are written."""
        if not self.source:
            return
        for wheel in sorted(self.root.glob(".github/deepspeed_ci-*.whl")):
            if (name := wheel.relative_to(self.root).as_posix()) not in self.source.files:
                yield f"Nothing uses {name} any more, so delete it."
        yield from suggested_changes(self.root, self.source.requirement)

    def write(self, force: bool) -> None:
        """All the files or none."""
        taken = [name for name in self.replaced if name != LIST_FILE and not is_generated(self.root / name)]
        if taken and not force:
            listing = "".join(f"\n  {name}" for name in taken)
            raise Failure(
                f"These files exist, so nothing was written:{listing}", "Add --force to replace them."
            )
        for name, content in self.changes.items():
            write_atomically(self.root / name, content)


def plan_adoption(jobs: Sequence[Job], folder: Path, package: str, request: WantedWorkflows) -> Adoption:
    root = enclosing_checkout(folder)
    if root is None:
        raise Failure(
            f"{folder} is not in a DeepSpeed checkout: it has no {', '.join(missing_landmarks(folder))}.",
            "Run `dsci init` inside one.",
        )
    names = _chosen_names(root, jobs, request)
    texts = {LIST_FILE: list_text(names), **render_adopted(jobs, names)}
    source = None
    # Taking one more workflow is no upgrade.
    if package or request == WantedWorkflows() or not (root / PACKAGE_FILE).exists():
        source = package_source(package)
        requirements = f"{_PACKAGE_NOTE}{source.requirement}\n"
        texts = {"noxfile.py": _NOXFILE, "tasks.py": _TASKS, PACKAGE_FILE: requirements} | texts
    for name in texts:
        if name.endswith(".yml") and (twin := root / f"{name.removesuffix('.yml')}.yaml").exists():
            raise Failure(f"{twin} would run beside {name}.", "Rename it to that, and run this again.")
    left_alone = {
        name: _why_left_alone(path, jobs)
        for path in workflow_files(root)
        if (name := path.relative_to(root).as_posix()) not in texts
    }
    present = {name: read_text(root / name) for name in texts if (root / name).is_file()}
    changes = {name: text.encode() for name, text in texts.items() if present.get(name) != text}
    pins = Project.find(root).pins
    compared = {
        name: _compare(root, name, present[name], texts[name], jobs, pins)
        for name in changes
        if name in present and name.startswith(".github/workflows/")
    }
    warnings = list(shared_checks(root, jobs, texts))
    if source is None:
        warnings += version_reminder(root, changes.keys() & present)
    else:
        changes |= {name: wheel for name, wheel in source.files.items() if not _holds(root / name, wheel)}
        if changes.keys() & {PACKAGE_FILE, *source.files}:
            warnings.append(source.note)
    return Adoption(root, changes, left_alone, compared, tuple(warnings), source)


def _compare(root: Path, name: str, old: str, new: str, jobs: Sequence[Job], pins: Pins) -> list[str]:
    lines = differences(old, new)
    job = next((job for job in jobs if job.workflow.file == name), None)
    if job and not is_generated(root / name):
        lines += step_differences(old, job, pins)
        if job.workflow.selects_tests:
            lines.append("loses tests: on a pull request, those that its change cannot affect")
    return lines


def adopt(jobs: Sequence[Job], folder: Path, package: str, force: bool) -> list[str]:
    """Kept for callers of the first release. Writes all the files or none, and gives those that changed."""
    adoption = plan_adoption(jobs, folder, package, WantedWorkflows())
    adoption.write(force)
    return list(adoption.changes)


def _chosen_names(root: Path, jobs: Sequence[Job], request: WantedWorkflows) -> set[str]:
    for job in request.jobs:
        if job.workflow.kept_because:
            raise Failure(
                f"{job.workflow.file} stays DeepSpeed's own: {job.workflow.kept_because}.",
                f"`nox -s {job.name}` needs no workflow.",
            )
    possible = {job.workflow.name for job in jobs if not job.workflow.kept_because}
    present = {path.stem for path in workflow_files(root)}
    is_adopted = (root / PACKAGE_FILE).exists()
    names = listed_names(root, jobs) & {*possible, RELOCK} if is_adopted else set()
    names |= {job.workflow.name for job in request.jobs} | ({RELOCK} if request.relock else set())
    if request.everything or not (present or request.jobs):
        return names | possible | {RELOCK}
    adds_one = request.jobs or (request.relock and is_adopted)
    return names if adds_one else names | (present & possible)


def _why_left_alone(path: Path, jobs: Sequence[Job]) -> str:
    if job := next((job for job in jobs if job.workflow.name == path.stem), None):
        return job.workflow.kept_because or "they were not asked for; --job JOB takes one"
    if is_generated(path):
        return "they belong to no job any more; `dsci workflows --prune` deletes them"
    checks = check_names(read_text(path))
    if job := next((job for job in jobs if job.workflow.check in checks), None):
        return f"its job {job.name} only replaces a file that is named {job.workflow.name}.yml"
    return "there is no job for them"


def _holds(path: Path, content: bytes) -> bool:
    return path.is_file() and path.read_bytes() == content
