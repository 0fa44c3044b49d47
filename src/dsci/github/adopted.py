"""Which workflows a repository has asked for."""

from collections.abc import Collection, Sequence
from pathlib import Path

from dsci.host.package_data import DATA
from dsci.model.errors import Failure
from dsci.model.job import Job

LIST_FILE = ".dsci/workflows.txt"
RELOCK = "dsci-relock"

_NOTE = "# The packaged workflows that `invoke workflows` writes. `dsci init --job JOB` adds one.\n"
# What `dsci init` wrote before it kept a list.
_BEFORE_THE_LIST = (
    *("aws-torch-latest-full", "cpu-torch-latest", "formatting", "huawei-ascend-npu", "no-torch"),
    *("nv-a6000", "nv-megatron", "nv-pre-compile-ops", "python"),
)


def read_list(root: Path) -> set[str] | None:
    """The workflows' names, or None if the repository has no list."""
    if not (root / LIST_FILE).is_file():
        return None
    try:
        lines = (root / LIST_FILE).read_text("utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise Failure(f"{root / LIST_FILE} is not UTF-8 text.", "Save it as UTF-8.") from error
    return {name for line in lines if (name := line.partition("#")[0].strip().removesuffix(".yml"))}


def list_text(names: Collection[str]) -> str:
    return _NOTE + "".join(f"{name}\n" for name in sorted(names))


def names_without_a_list(generated: Collection[str]) -> set[str]:
    return {*_BEFORE_THE_LIST, *generated}


def jobs_to_write(jobs: Sequence[Job], names: Collection[str]) -> list[Job]:
    """The repository's own jobs need no entry. A new packaged job does, so an upgrade adds no workflow."""
    return [
        job
        for job in jobs
        if not job.workflow.kept_because
        and (job.workflow.name in names or not (DATA / "sessions" / f"{job.name}.py").exists())
    ]
