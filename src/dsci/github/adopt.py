"""`dsci init`: giving a DeepSpeed checkout the sessions, the tasks and the workflows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from dsci.github.adopted import LIST_FILE, RELOCK, jobs_to_write, list_text
from dsci.github.comparison import differences, losses
from dsci.github.contributor_notes import suggested_changes
from dsci.github.generated import is_generated, listed_names, workflow_files
from dsci.github.package_source import PackageSource, package_source
from dsci.github.render import CHECKOUT_PINS, PACKAGE_FILE, render_files
from dsci.github.step_comparison import step_differences
from dsci.host.files import write_atomically
from dsci.model.errors import Failure
from dsci.model.job import Job
from dsci.model.source import enclosing_checkout, missing_landmarks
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
    # The workflows whose pull requests run only some of the tests.
    selecting: tuple[str, ...] = ()
    # For each hand-written workflow: how its steps differ from its job.
    step_differences: dict[str, list[str]] = field(default_factory=dict)
    # None if the checkout keeps the deepspeed-ci that it has.
    source: PackageSource | None = None

    @property
    def replaced(self) -> list[str]:
        return [
            name for name in self.changes if (self.root / name).exists() or (self.root / name).is_symlink()
        ]

    def describe(self) -> Iterator[str]:
        compared = {
            name: differences(path.read_text("utf-8-sig", "replace"), self.changes[name].decode())
            + self.step_differences.get(name, [])
            for name in self.replaced
            if name.startswith(".github/workflows/") and (path := self.root / name).is_file()
        }
        for name, lines in compared.items():
            yield f"{name}:"
            yield from (f"  {one_line(line, 200)}" for line in lines or ["no difference"])
            if name in self.selecting:
                yield "  Pull requests run only the tests that their change can affect. Other runs test all."
        if compared:
            losing = sum(bool(losses(lines)) for lines in compared.values())
            yield f"Of {len(compared)} to replace, {losing or 'none'} would lose something or lower a pin."
        for reason in dict.fromkeys(self.left_alone.values()):
            yield f"Left alone, as {reason}:"
            yield from (f"  {name}" for name, own in self.left_alone.items() if own == reason)
        if self.source and self.source.note and self.source.files.keys() & self.changes.keys():
            yield self.source.note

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
    written = jobs_to_write(jobs, names)
    texts = {
        LIST_FILE: list_text(names),
        **render_files(written, (), CHECKOUT_PINS if RELOCK in names else ""),
    }
    files, source = {}, None
    # Taking one more workflow is no upgrade.
    if package or request == WantedWorkflows() or not (root / PACKAGE_FILE).exists():
        source = package_source(package)
        own = {
            "noxfile.py": _NOXFILE,
            "tasks.py": _TASKS,
            PACKAGE_FILE: f"{_PACKAGE_NOTE}{source.requirement}\n",
        }
        texts, files = own | texts, source.files
    for name in texts:
        if name.endswith(".yml") and (twin := root / f"{name.removesuffix('.yml')}.yaml").exists():
            raise Failure(f"{twin} would run beside {name}.", "Rename it to that, and run this again.")
    wanted = {name: text.encode() for name, text in texts.items()} | files
    left_alone = {
        name: _why_left_alone(path, jobs)
        for path in workflow_files(root)
        if (name := path.relative_to(root).as_posix()) not in wanted
    }
    changes = {name: content for name, content in wanted.items() if not _holds(root / name, content)}
    selecting = tuple(job.workflow.file for job in written if job.workflow.selects_tests)
    pins = Project.find(root).pins
    steps = {
        job.workflow.file: step_differences(path.read_text("utf-8-sig", "replace"), job, pins)
        for job in written
        if (path := root / job.workflow.file).is_file() and not is_generated(path)
    }
    return Adoption(root, changes, left_alone, selecting, steps, source)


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
    job = next((job for job in jobs if job.workflow.name == path.stem), None)
    if job is None:
        return "there is no job for them"
    return job.workflow.kept_because or "they were not asked for; --job JOB takes one"


def _holds(path: Path, content: bytes) -> bool:
    return path.is_file() and path.read_bytes() == content
