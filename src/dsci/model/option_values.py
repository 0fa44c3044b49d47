"""Reading the value of each job option from what was typed, and writing it out again.

A reader gets every text that was typed for its option. Where only one value makes sense, the last one wins.
"""

import os
import re
from collections.abc import Callable
from pathlib import Path

from dsci.model.errors import Failure
from dsci.model.job import DEEPSPEED, Job
from dsci.model.names import checked_ref, parse_architectures, parse_pin, split_list

MOST_RANKS = 64


def text(typed: list[str], _job: Job) -> str:
    return typed[-1].strip()


def base(typed: list[str], _job: Job) -> str:
    if len(typed) > 1:
        raise ValueError("one commit or branch")
    return "".join(typed).strip()


def stack(typed: list[str], _job: Job) -> str:
    return typed[-1].strip().lower()


def only(word: str) -> Callable[[list[str], Job], str]:
    def read(typed: list[str], _job: Job) -> str:
        if typed[-1].strip().lower() != word:
            raise ValueError(f"only {word}")
        return word

    return read


def host(typed: list[str], job: Job) -> bool:
    return bool(only("host")(typed, job))


def path(typed: list[str], _job: Job) -> Path:
    return Path(os.path.expanduser(typed[-1]))


def whole_number(typed: list[str], _job: Job) -> int:
    if not re.fullmatch(r"\s*-?\d+\s*", typed[-1]):
        raise ValueError("a whole number")
    return int(typed[-1])


def ranks(typed: list[str], job: Job) -> int:
    if not 1 <= (count := whole_number(typed, job)) <= MOST_RANKS:
        raise ValueError(f"a number from 1 to {MOST_RANKS}")
    return count


def seconds(typed: list[str], _job: Job) -> float:
    if not (re.fullmatch(r"\s*\d*\.?\d+(e-?\d+)?\s*", typed[-1]) and 0 < float(typed[-1]) < 1e8):
        raise ValueError("a number of seconds above 0 and below 100,000,000")
    return float(typed[-1])


def seconds_text(value: float) -> list[str]:
    return [f"{value:.12g}"]


def shard(typed: list[str], _job: Job) -> tuple[int, int]:
    match = re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", typed[-1])
    if not match or not 1 <= int(match[1]) <= int(match[2]) <= 256:
        raise Failure(
            f"{typed[-1]!r} is not a shard.", "Write I/N, with 1 <= I <= N <= 256, as in --shard 2/8."
        )
    return int(match[1]), int(match[2])


def shard_text(value: tuple[int, int]) -> list[str]:
    return [f"{value[0]}/{value[1]}"]


def ops(typed: list[str], _job: Job) -> tuple[str, ...]:
    if not (names := split_list(",".join(typed))):
        raise Failure("--ops names no op.", "Write them as in --ops fused_adam,cpu_adam.")
    return tuple(names)


def ops_or_none(typed: list[str], _job: Job) -> tuple[str, ...]:
    return tuple(op for op in split_list(typed[-1]) if op.lower() != "none")


def architectures(typed: list[str], _job: Job) -> tuple[str, ...]:
    return parse_architectures(",".join(typed))


def joined(names: tuple[str, ...]) -> list[str]:
    return [",".join(names) or "none"]


def phases(typed: list[str], job: Job) -> tuple[str, ...]:
    names = [action.name for action in job.all_actions]
    return tuple(_known(job, "phase", name, names) for name in split_list(",".join(typed)))


def refs(typed: list[str], job: Job) -> tuple[tuple[str, str], ...]:
    names = [companion.name for companion in job.companions]
    pairs = (item.partition("=")[::2] for item in typed)
    return tuple({_known(job, "companion", name, names): checked_ref(ref) for name, ref in pairs}.items())


def heads(names: str) -> list[str]:
    return [f"{name}=HEAD" for name in split_list(names)]


def mii_ref(ref: str) -> list[str]:
    # A workflow passes its input even when that is empty.
    return [f"mii={ref}"] if ref.strip() else []


def assignments(pairs: tuple[tuple[str, str], ...]) -> list[str]:
    return [f"{name}={value}" for name, value in pairs]


def variables(typed: list[str], _job: Job) -> tuple[tuple[str, str], ...]:
    chosen = {}
    for text in typed:
        name, equals, value = text.partition("=")
        if not (equals and re.fullmatch(r"[A-Za-z_]\w*", name.strip(), re.ASCII)):
            raise Failure(f"--env takes NAME=VALUE, not {name!r}.", "As in --env DS_UNITTEST_TIMEOUT=60.")
        chosen[name.strip()] = value
    return tuple(chosen.items())


def versions(typed: list[str], _job: Job) -> tuple[tuple[str, str], ...]:
    chosen = dict(map(parse_pin, (pin for text in typed for pin in text.split(","))))
    if DEEPSPEED in chosen:
        raise Failure("--with cannot choose DeepSpeed.", f"Use --source {chosen[DEEPSPEED]}.")
    return tuple(sorted(chosen.items()))


def pins(pairs: tuple[tuple[str, str], ...]) -> list[str]:
    return [f"{name}=={version}" for name, version in pairs]


def _known(job: Job, kind: str, typed: str, names: list[str]) -> str:
    for name in names:
        if name.lower().replace("-", "_") == typed.strip().lower().replace("-", "_"):
            return name
    raise Failure(f"{job.name} has no {kind} {typed!r}.", f"It has: {', '.join(names) or 'none'}.")
