"""Keeping a repository's generated files equal to what the jobs say."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import yaml

from dsci.github.adopted import LIST_FILE, RELOCK, jobs_to_write, names_without_a_list, read_list
from dsci.github.comparison import check_names, differences, losses
from dsci.github.render import CHECKOUT_PINS, HEADER, LABELS_FILE, PACKAGE_FILE, render_files
from dsci.host.files import write_atomically
from dsci.model.errors import Failure
from dsci.model.job import Job

_WORKFLOWS = ".github/workflows/"


@dataclass(frozen=True)
class Drift:
    path: str
    kind: Literal["missing", "outdated", "leftover", "hand-written"]
    wanted: str = ""


def update_workflows(folder: Path, jobs: Sequence[Job], check: bool, prune: bool) -> Iterator[str]:
    """`dsci workflows`. Gives the lines to print."""
    root = find_root(folder)
    drift = find_drift(root, jobs)
    if check:
        refuse_drift(drift)
    leftovers = [item for item in drift if item.kind == "leftover"]
    if leftovers and not prune:
        drift = find_drift(root, jobs, listed_labels(root))
    lost = {item: lost_by(root, item) for item in drift if item not in leftovers}
    mend_drift(root, drift if prune else list(lost))
    for item, lines in lost.items():
        yield "\n  ".join([f"Wrote {item.path}", *lines])
    for item in leftovers:
        yield (
            f"Removed {item.path}"
            if prune
            else f"Kept {item.path}, which belongs to no job. --prune deletes it."
        )
    yield from version_reminder(root, [item.path for item in drift if item.kind == "outdated"])
    yield from shared_checks(root, jobs, {})
    if prune or not leftovers:
        yield "The workflows match the jobs."


def find_root(folder: Path) -> Path:
    """The enclosing repository that has adopted deepspeed-ci, or the clone of deepspeed-ci itself."""
    for parent in (folder, *folder.parents):
        if (parent / PACKAGE_FILE).is_file() or _is_own_clone(parent):
            return parent
    raise Failure(f"{folder} is in no repository that uses deepspeed-ci.", "Run `dsci init` there first.")


def find_drift(root: Path, jobs: Sequence[Job], more_labels: Sequence[str] = ()) -> list[Drift]:
    if _is_own_clone(root):
        wanted = render_files(jobs, more_labels, "requirements") | {PACKAGE_FILE: f"{HEADER}.\n"}
    else:
        wanted = render_adopted(jobs, listed_names(root, jobs), more_labels)
    drift = []
    for name, text in wanted.items():
        path = root / name
        if not (path.exists() or path.is_symlink()):
            drift.append(Drift(name, "missing", text))
        elif not is_generated(path):
            drift.append(Drift(name, "hand-written"))
        elif read_text(path) != text:
            drift.append(Drift(name, "outdated", text))
    for path in sorted((root / ".github").rglob("*")):
        name = path.relative_to(root).as_posix()
        if name not in wanted and is_generated(path):
            drift.append(Drift(name, "leftover"))
    return drift


def render_adopted(
    jobs: Sequence[Job], names: Collection[str], more_labels: Sequence[str] = ()
) -> dict[str, str]:
    return render_files(jobs_to_write(jobs, names), more_labels, CHECKOUT_PINS if RELOCK in names else "")


def read_text(path: Path) -> str:
    """Without the byte order mark and the line ends that Windows may have given it."""
    return path.read_text("utf-8-sig", "replace")


def workflow_files(root: Path) -> list[Path]:
    files = root.glob(".github/workflows/*")
    return sorted(path for path in files if path.suffix in (".yml", ".yaml") and path.is_file())


def shared_checks(root: Path, jobs: Sequence[Job], planned: Mapping[str, str]) -> Iterator[str]:
    """Branch protection knows a check only by its name. `planned` holds files that are not written yet."""
    present = {path.relative_to(root).as_posix(): read_text(path) for path in workflow_files(root)}
    texts = present | dict(planned)
    checks = {file: check_names(text) for file, text in texts.items() if file.startswith(_WORKFLOWS)}
    own = (check_names(texts.get(job.workflow.file, ""), job.name) for job in jobs)
    for check in sorted({name for names in own for name in names}):
        if len(files := sorted(file for file in checks if check in checks[file])) > 1:
            yield (
                f"Warning: {' and '.join(files)} each report the check {check!r}, so a green one may hide "
                "a red one. Delete a workflow, or give it another check."
            )


def version_reminder(root: Path, replaced: Collection[str]) -> Iterator[str]:
    """An older package would ignore what newer workflows ask of it, such as a manual run's inputs."""
    if any(name.startswith(".github/actions/") for name in replaced) and not _is_own_clone(root):
        yield f"These files need this version of deepspeed-ci, so make sure that {PACKAGE_FILE} names it."


def listed_names(root: Path, jobs: Sequence[Job]) -> set[str]:
    """The workflows that this repository has adopted."""
    listed = read_list(root)
    if listed is None:
        return names_without_a_list([path.stem for path in workflow_files(root) if is_generated(path)])
    known = sorted({RELOCK, *(job.workflow.name for job in jobs if not job.workflow.kept_because)})
    # DSCI_SESSIONS hides the packaged jobs.
    if (unknown := listed.difference(known)) and not os.environ.get("DSCI_SESSIONS"):
        raise Failure(
            f"{LIST_FILE} names {min(unknown)}, which no job writes.", f"There are: {', '.join(known)}."
        )
    return listed


def listed_labels(root: Path) -> list[str]:
    """The runners' labels that actionlint is told of now. Workflows that are kept still need theirs."""
    if not is_generated(root / LABELS_FILE):
        return []
    return list(yaml.safe_load((root / LABELS_FILE).read_bytes())["self-hosted-runner"]["labels"])


def lost_by(root: Path, item: Drift) -> list[str]:
    """What mending it takes away, such as the name of a required check, and any new right to write."""
    if item.kind != "outdated" or not item.path.startswith(_WORKFLOWS):
        return []
    lines = differences(read_text(root / item.path), item.wanted)
    return [*losses(lines), *(line for line in lines if line.startswith("adds permission"))]


def refuse_drift(drift: Sequence[Drift]) -> None:
    if drift:
        listing = "".join(f"\n  {item.kind}: {item.path}" for item in drift)
        prune = " --prune" if any(item.kind == "leftover" for item in drift) else ""
        raise Failure(f"The workflows differ from the jobs:{listing}", f"Run `invoke workflows{prune}`.")


def mend_drift(root: Path, drift: Sequence[Drift]) -> None:
    if foreign := "".join(f"\n  {item.path}" for item in drift if item.kind == "hand-written"):
        raise Failure(
            f"These files were not generated, so nothing was written:{foreign}",
            "Rename or delete them, then run this again.",
        )
    for item in drift:
        if item.kind == "leftover":
            (root / item.path).unlink()
        else:
            write_atomically(root / item.path, item.wanted.encode())


def _is_own_clone(folder: Path) -> bool:
    return (folder / "src" / "dsci").is_dir() and (folder / "sessions").is_dir()


def is_generated(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    with path.open(encoding="utf-8-sig", errors="replace") as stream:
        return stream.readline(len(HEADER)) == HEADER
