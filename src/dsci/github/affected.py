"""Which jobs a pull request from this branch would start."""

from collections.abc import Sequence
from pathlib import Path

from dsci.github.filters import on_pull_request
from dsci.github.git import changed_files, default_base, has_uncommitted_changes
from dsci.model.job import Job


def describe_affected(jobs: Sequence[Job], folder: Path, base: str) -> str:
    base = base or default_base(folder)
    files = changed_files(folder, base)
    lines = [f"{len(files)} {'file' if len(files) == 1 else 'files'} changed since this branch left {base}."]
    if has_uncommitted_changes(folder):
        lines.append("Uncommitted changes are not counted: CI would not see them.")
    lines.append("")
    verdicts = {job.name: on_pull_request(job.workflow, files) for job in jobs}
    width = max(map(len, verdicts), default=0)
    for name, verdict in sorted(verdicts.items(), key=lambda item: not item[1].run):
        lines.append(f"{'run ' if verdict.run else 'skip'}  {name:{width}}  {verdict.reason}")
    return "\n".join(lines)
