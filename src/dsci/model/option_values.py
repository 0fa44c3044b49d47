"""Reading the value of each job option from what was typed, and writing it out again.

A reader gets every text that was typed for its option. Where only one value makes sense, the last one wins.
The `known_` functions then hold a value against the job.
"""

import os
import re
from collections.abc import Callable
from pathlib import Path

from packaging.utils import canonicalize_name

from dsci.model.errors import Failure
from dsci.model.job import DEEPSPEED, Job
from dsci.model.names import checked_ref, parse_architectures, parse_pin, split_list

MOST_RANKS = 64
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


def text(typed: list[str]) -> str:
    return typed[-1].strip()


def base(typed: list[str]) -> str:
    if len(typed) > 1:
        raise ValueError("one commit or branch")
    return "".join(typed).strip()


def stack(typed: list[str]) -> str:
    return typed[-1].strip().lower()


def only(word: str) -> Callable[[list[str]], str]:
    def read(typed: list[str]) -> str:
        if typed[-1].strip().lower() != word:
            raise ValueError(f"only {word}")
        return word

    return read


def torch_is(kind: str) -> Callable[[list[str]], bool]:
    def read(typed: list[str]) -> bool:
        if (word := typed[-1].strip().lower()) not in ("cpu", "host"):
            raise ValueError("cpu or host")
        return word == kind

    return read


def path(typed: list[str]) -> Path:
    return Path(os.path.expanduser(typed[-1]))


def whole_number(typed: list[str]) -> int:
    if not re.fullmatch(r"\s*-?\d+\s*", typed[-1]):
        raise ValueError("a whole number")
    return int(typed[-1])


def ranks(typed: list[str]) -> int:
    if not 1 <= (count := whole_number(typed)) <= MOST_RANKS:
        raise ValueError(f"a number from 1 to {MOST_RANKS}")
    return count


def seconds(typed: list[str]) -> float:
    if not (re.fullmatch(r"\s*\d*\.?\d+(e-?\d+)?\s*", typed[-1]) and 0 < float(typed[-1]) < 1e8):
        raise ValueError("a number of seconds above 0 and below 100,000,000")
    return float(typed[-1])


def seconds_text(value: float) -> list[str]:
    return [f"{value:.12g}"]


def shard(typed: list[str]) -> tuple[int, int]:
    match = re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", typed[-1])
    if not match or not 1 <= int(match[1]) <= int(match[2]) <= MOST_SHARDS:
        raise Failure(
            f"{typed[-1]!r} is not a shard.", "Write I/N, with 1 <= I <= N <= 256, as in --shard 2/8."
        )
    return int(match[1]), int(match[2])


def shard_text(value: tuple[int, int]) -> list[str]:
    return [f"{value[0]}/{value[1]}"]


def ops(typed: list[str]) -> tuple[str, ...]:
    if not (chosen := names(typed)):
        raise Failure("--ops names no op.", "Write them as in --ops fused_adam,cpu_adam.")
    return chosen


def ops_or_none(typed: list[str]) -> tuple[str, ...]:
    return tuple(op for op in split_list(typed[-1]) if op.lower() != "none")


def architectures(typed: list[str]) -> tuple[str, ...]:
    return parse_architectures(",".join(typed))


def joined(names: tuple[str, ...]) -> list[str]:
    return [",".join(names) or "none"]


def names(typed: list[str]) -> tuple[str, ...]:
    return tuple(split_list(",".join(typed)))


def known_phases(typed: tuple[str, ...], job: Job) -> tuple[str, ...]:
    known = [action.name for action in job.all_actions]
    return tuple(_known(job, "phase", name, known) for name in typed)


def refs(typed: list[str]) -> tuple[tuple[str, str], ...]:
    return tuple((name, checked_ref(ref)) for name, _, ref in (item.partition("=") for item in typed))


def known_companions(typed: tuple[tuple[str, str], ...], job: Job) -> tuple[tuple[str, str], ...]:
    known = [companion.name for companion in job.companions]
    return tuple({_known(job, "companion", name, known): ref for name, ref in typed}.items())


def heads(names: str) -> list[str]:
    return [f"{name}=HEAD" for name in split_list(names)]


def mii_ref(ref: str) -> list[str]:
    # A workflow passes its input even when that is empty.
    return [f"mii={ref}"] if ref.strip() else []


def assignments(pairs: tuple[tuple[str, str], ...]) -> list[str]:
    return [f"{name}={value}" for name, value in pairs]


def variables(typed: list[str]) -> tuple[tuple[str, str], ...]:
    chosen = {}
    for text in typed:
        name, equals, value = text.partition("=")
        if not (equals and re.fullmatch(r"[A-Za-z_]\w*", name.strip(), re.ASCII)):
            raise Failure(f"--env takes NAME=VALUE, not {name!r}.", "As in --env DS_UNITTEST_TIMEOUT=60.")
        chosen[name.strip()] = value
    return tuple(chosen.items())


def versions(typed: list[str]) -> tuple[tuple[str, str], ...]:
    chosen = dict(map(_package, (pin for text in typed for pin in text.split(","))))
    if DEEPSPEED in chosen:
        raise Failure("--with cannot choose DeepSpeed.", f"Use --source {chosen[DEEPSPEED] or 'VERSION'}.")
    return tuple(sorted(chosen.items()))


def _package(text: str) -> tuple[str, str]:
    """The version is empty if any will do."""
    is_bare = re.fullmatch(r"[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?", text.strip(), re.ASCII)
    return (canonicalize_name(text.strip()), "") if is_bare else parse_pin(text)


def pins(pairs: tuple[tuple[str, str], ...]) -> list[str]:
    return [f"{name}=={version}" if version else name for name, version in pairs]


def image(typed: list[str]) -> str:
    name = typed[-1].strip() if typed else ""
    if len(typed) > 1 or name.startswith("-"):
        raise ValueError("one image")
    return name


def known_image(name: str, job: Job) -> str:
    if not name and not job.workflow.container:
        raise Failure(
            f"The workflow of {job.name} runs in no container.",
            "Name an image, as in --container ubuntu:24.04.",
        )
    return name


def sbatch_options(typed: list[str]) -> tuple[tuple[str, str], ...]:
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


def shards(typed: list[str]) -> int:
    if not 1 <= (count := whole_number(typed)) <= MOST_SHARDS:
        raise ValueError(f"a number from 1 to {MOST_SHARDS}")
    return count


def _known(job: Job, kind: str, typed: str, names: list[str]) -> str:
    for name in names:
        if name.lower().replace("-", "_") == typed.strip().lower().replace("-", "_"):
            return name
    raise Failure(f"{job.name} has no {kind} {typed!r}.", f"It has: {', '.join(names) or 'none'}.")
