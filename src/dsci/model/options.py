"""The options of a job: what follows `nox -s JOB --`."""

import argparse
import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from dsci.model.errors import Failure
from dsci.model.job import Job
from dsci.model.names import checked_ref, parse_architectures, split_list

MOST_RANKS = 64


@dataclass(frozen=True)
class Options:
    source: str = ""
    stack: str = "current"
    ops: tuple[str, ...] = ()
    architectures: tuple[str, ...] = ()
    dry_run: bool = False
    accelerator: str = ""
    phases: tuple[str, ...] = ()
    # Companions that leave their pin, each with the ref to use.
    refs: tuple[tuple[str, str], ...] = ()
    host_torch: bool = False
    offline: bool = False
    wheelhouse: Path | None = None
    shard: tuple[int, int] | None = None
    timeout: float | None = None
    python: str = ""
    seed: int | None = None
    # None means the job's own.
    jit_ops: tuple[str, ...] | None = None
    debug_info: bool = False
    preload: bool = True
    pytest_arguments: tuple[str, ...] = ()
    install_only: bool = False
    accept_flaky: bool = False
    accept_loss: bool = False
    # None means the job's own.
    test_timeout: float | None = None
    ranks: int = 0
    # The folder of a run whose tests are to run again in the same order.
    replay: Path | None = None

    def arguments(self) -> list[str]:
        """The command-line form, without `--dry-run` and the pytest arguments."""
        valued = [
            ("--source", self.source),
            ("--stack", self.stack if self.stack != "current" else ""),
            ("--ops", ",".join(self.ops)),
            ("--arch", ",".join(self.architectures)),
            ("--accelerator", self.accelerator),
            *(("--phase", phase) for phase in self.phases),
            *(("--latest", name) if ref == "HEAD" else ("--ref", f"{name}={ref}") for name, ref in self.refs),
            ("--torch", "host" if self.host_torch else ""),
            ("--wheelhouse", str(self.wheelhouse or "")),
            ("--shard", "/".join(map(str, self.shard or ()))),
            ("--timeout", f"{self.timeout:.12g}" if self.timeout else ""),
            ("--test-timeout", f"{self.test_timeout:.12g}" if self.test_timeout else ""),
            ("--ranks", str(self.ranks or "")),
            ("--replay", str(self.replay or "")),
            ("--python", self.python),
            ("--seed", "" if self.seed is None else str(self.seed)),
            ("--jit-ops", "" if self.jit_ops is None else ",".join(self.jit_ops) or "none"),
        ]
        switches = [
            ("--offline", self.offline),
            ("--debug-info", self.debug_info),
            ("--no-preload", not self.preload),
            ("--install-only", self.install_only),
            ("--accept-flaky", self.accept_flaky),
            ("--accept-loss", self.accept_loss),
        ]
        return [item for pair in valued if pair[1] for item in pair] + [name for name, on in switches if on]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Failure(f"{message}.", "--help lists the options. Arguments for pytest go after another --.")


def _parser(job: Job) -> _Parser:
    parser = _Parser(
        prog=f"nox -s {job.name} --",
        usage="%(prog)s [OPTIONS] [-- PYTEST ARGS]",
        description=job.summary,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--source", default="", metavar="PATH|VERSION|URL@REF", help="the DeepSpeed to test")
    add("--stack", default="current", metavar="NAME", help="the set of pins: current or original")
    add("--ops", action="append", default=[], metavar="A,B", help="build only these ops")
    add("--arch", action="extend", nargs="+", metavar="8.0,9.0", help="build for these architectures")
    add("--dry-run", action="store_true", help="print every step, command and variable")
    add("--accelerator", type=str.lower, choices=["cpu"], help="rehearse without the job's hardware")
    add("--phase", action="append", default=[], metavar="NAME", help="only this test phase; may repeat")
    add("--mii-branch", default="", metavar="REF", help="MII at this ref instead of its pin")
    add("--latest", action="append", default=[], metavar="NAME", help="a companion at its upstream head")
    add("--ref", action="append", default=[], metavar="NAME=REF", help="a companion at this ref")
    add("--torch", type=str.lower, choices=["host"], help="use the torch of the Python that started nox")
    add("--offline", action="store_true", help="use no network")
    add("--wheelhouse", type=Path, metavar="DIR", help="also install from this folder")
    add("--shard", metavar="I/N", help="one share of the tests, or of the ops")
    add("--timeout", type=float, metavar="SECONDS", help="a deadline for the whole job")
    add("--test-timeout", type=float, metavar="SECONDS", help="a deadline for each test")
    add("--ranks", type=int, metavar="N", help="on the CPU, let distributed tests have up to N ranks")
    add("--replay", type=Path, metavar="RUN_FOLDER", help="repeat that run's tests in their order")
    add("--accept-flaky", action="store_true", help="a test that passes its second try does not fail the job")
    add("--accept-loss", action="store_true", help="stop warning of tests that no longer run")
    add("--python", default="", metavar="X.Y", help="the Python of the job's environment")
    add("--seed", type=int, metavar="N", help="pytest-randomly's seed")
    add("--jit-ops", metavar="A,B|none", help="the JIT ops to compile before the tests start")
    add("--debug-info", action="store_true", help="keep debug information in the ops")
    add("--no-preload", action="store_true", help="do not preload modules into the tests' forkserver")
    add("--install-only", action="store_true", help="stop once DeepSpeed and the companions are installed")
    return parser


def parse_options(job: Job, arguments: Sequence[str]) -> Options:
    own = list(arguments)
    for_pytest: list[str] = []
    if "--" in own:
        own, for_pytest = own[: own.index("--")], own[own.index("--") + 1 :]
    typed = _parser(job).parse_args(own)
    if for_pytest and not job.phases:
        raise Failure(f"{job.name} runs no tests, so it takes no pytest arguments.")
    if typed.ops and not split_list(",".join(typed.ops)):
        raise Failure("--ops names no op.", "Write them as in --ops fused_adam,cpu_adam.")
    for option, seconds in (("--timeout", typed.timeout), ("--test-timeout", typed.test_timeout)):
        if seconds is not None and not (math.isfinite(seconds) and 0 < seconds < 1e8):
            raise Failure(f"{option} takes a number of seconds above 0 and below 100,000,000.")
    if typed.ranks is not None:
        _check_ranks(job, typed.ranks, typed.accelerator)
    if typed.replay and typed.shard:
        raise Failure("--replay runs the tests of the run that it names, so it takes no --shard.")
    wheelhouse = typed.wheelhouse and Path(os.path.expanduser(typed.wheelhouse))
    return Options(
        source=typed.source.strip(),
        stack=job.stack(typed.stack.strip().lower()).name,
        ops=tuple(split_list(",".join(typed.ops))),
        architectures=parse_architectures(",".join(typed.arch)) if typed.arch else (),
        dry_run=typed.dry_run,
        accelerator=typed.accelerator or "",
        phases=tuple(
            _known(job, "phase", name, [phase.name for phase in job.phases])
            for name in split_list(",".join(typed.phase))
        ),
        refs=_refs(job, typed),
        host_torch=bool(typed.torch),
        offline=typed.offline,
        wheelhouse=wheelhouse,
        shard=None if typed.shard is None else _shard(typed.shard),
        timeout=typed.timeout,
        python=typed.python.strip(),
        seed=typed.seed,
        jit_ops=None if typed.jit_ops is None else _ops_or_none(typed.jit_ops),
        debug_info=typed.debug_info,
        preload=not typed.no_preload,
        pytest_arguments=tuple(for_pytest),
        install_only=typed.install_only,
        accept_flaky=typed.accept_flaky,
        accept_loss=typed.accept_loss,
        test_timeout=typed.test_timeout,
        ranks=typed.ranks or 0,
        replay=typed.replay and Path(os.path.expanduser(typed.replay)),
    )


def _check_ranks(job: Job, ranks: int, accelerator: str | None) -> None:
    if not 1 <= ranks <= MOST_RANKS:
        raise Failure(f"--ranks takes a number from 1 to {MOST_RANKS}.")
    if not job.phases:
        raise Failure(f"{job.name} runs no tests, so it takes no --ranks.")
    if "cpu" not in (job.needs.accelerator, accelerator):
        raise Failure(
            f"--ranks is for the CPU. In {job.name} a test gets one rank for each device.",
            "Add --accelerator cpu to rehearse the job with ranks.",
        )


def _ops_or_none(text: str) -> tuple[str, ...]:
    return tuple(op for op in split_list(text) if op.lower() != "none")


def _known(job: Job, kind: str, typed: str, names: list[str]) -> str:
    name = typed.strip().lower().replace("-", "_")
    if name not in names:
        raise Failure(f"{job.name} has no {kind} {typed!r}.", f"It has: {', '.join(names) or 'none'}.")
    return name


def _refs(job: Job, typed: argparse.Namespace) -> tuple[tuple[str, str], ...]:
    pairs = [(name, "HEAD") for name in split_list(",".join(typed.latest))]
    pairs += [item.partition("=")[::2] for item in typed.ref]
    if typed.mii_branch.strip():
        pairs.append(("mii", typed.mii_branch))
    names = [companion.name for companion in job.companions]
    return tuple({_known(job, "companion", name, names): checked_ref(ref) for name, ref in pairs}.items())


def _shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]) <= 256:
        raise Failure(f"{text!r} is not a shard.", "Write I/N, with 1 <= I <= N <= 256, as in --shard 2/8.")
    return int(match[1]), int(match[2])
