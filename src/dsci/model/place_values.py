"""Reading the values of `--container`, `--slurm` and `--shards`, and writing them out again."""

import re

from dsci.model.errors import Failure
from dsci.model.job import Job
from dsci.model.option_values import whole_number

MOST_SHARDS = 256
_SBATCH_OPTION = re.compile(r"(?:--)?([a-z][a-z_-]+)(?:=(.*))?", re.IGNORECASE)
# A comma also belongs in values, as in partition=gpu,debug. Before another NAME= it parts two options.
_BETWEEN_OPTIONS = re.compile(r"\s*[,\s]\s*(?=(?:--)?[a-zA-Z][\w-]+=)")
_SET_BY_THE_RUN = (
    "array",
    "output",
    "error",
    "open-mode",
    "signal",
    "wrap",
    "chdir",
    "requeue",
    "export",
    "export-file",
    "wait",
    "clusters",
)


def image(typed: list[str], job: Job) -> str:
    name = typed[-1].strip() if typed else ""
    if len(typed) > 1 or name.startswith("-"):
        raise ValueError("one image")
    if not name and not job.workflow.container:
        raise Failure(
            f"The workflow of {job.name} runs in no container.",
            "Name an image, as in --container ubuntu:24.04.",
        )
    return name


def sbatch_options(typed: list[str], _job: Job) -> tuple[tuple[str, str], ...]:
    options = {}
    for text in (text for word in typed for text in _BETWEEN_OPTIONS.split(word.strip(" ,")) if text):
        if not ((match := _SBATCH_OPTION.fullmatch(text)) and text.isprintable()):
            raise Failure(
                f"{text!r} is not an option of sbatch.",
                "Write long names, as in --slurm partition=gpu time=90.",
            )
        name = match[1].lower().replace("_", "-")
        if name in _SET_BY_THE_RUN:
            raise Failure(
                f"--slurm cannot take {name}: following the job depends on it.", "--shards N makes an array."
            )
        options[name] = match[2] or ""
    return tuple(options.items())


def sbatch_texts(options: tuple[tuple[str, str], ...]) -> list[str]:
    return [f"{name}={value}" if value else name for name, value in options]


def shards(typed: list[str], job: Job) -> int:
    if not 1 <= (count := whole_number(typed, job)) <= MOST_SHARDS:
        raise ValueError(f"a number from 1 to {MOST_SHARDS}")
    return count
