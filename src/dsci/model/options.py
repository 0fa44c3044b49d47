"""The options of a job: what follows `nox -s JOB --`. Each is declared once, on its field of `Options`."""

import argparse
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from dsci.model import option_values as values
from dsci.model.coverage_request import coverage_request
from dsci.model.errors import Failure
from dsci.model.job import TORCH_FAMILY, Job
from dsci.model.pytest_arguments import PytestArguments

T = TypeVar("T")
# What `dsci test` and `dsci check` take unless they are told otherwise.
USUAL_JOB, USUAL_RANKS, USUAL_BUDGET = "cpu_torch_latest", 4, 60


@dataclass(frozen=True)
class Group:
    """A heading of `--help`. A job's help leaves out the groups that do not apply to it."""

    title: str
    applies_to: Callable[[Job], object] = lambda job: True


_GROUPS = _INSTALL, _COMPILE, _CHOOSE, _TEST, _RUN = (
    Group("What to install"),
    Group("What to compile", lambda job: job.installs_deepspeed),
    Group("Which tests", lambda job: job.all_phases),
    Group("How to test", lambda job: job.all_phases),
    Group("Where and how to run"),
)


@dataclass(frozen=True)
class Flag:
    group: Group
    name: str
    help: str
    # Without one, the flag is a switch that turns its field's default around.
    metavar: str = ""
    # Makes the field's value from all that was typed for it. A ValueError says what the flag takes.
    read: Callable[[list[str]], Any] = values.text
    # Refuses a value that the job has no use for, and gives names the job's own spelling.
    check: Callable[[Any, Job], Any] = lambda value, job: value
    # The texts that give this value again.
    write: Callable[[Any], Sequence[str]] = lambda value: [str(value)]
    # Takes several words after one flag.
    many_words: bool = False
    shorthands: tuple["Shorthand", ...] = ()
    # Takes any number of words, and means something with none too.
    may_stand_alone: bool = False

    def spell(self, text: str) -> tuple[str, str]:
        for short in self.shorthands:
            if short.ending and text.endswith(short.ending):
                return short.name, text.removesuffix(short.ending)
        return self.name, text


@dataclass(frozen=True)
class Shorthand:
    """Another flag for the same field. `expand` gives the texts that the field's own flag would take."""

    name: str
    help: str
    metavar: str
    expand: Callable[[str], list[str]]
    # A value that ends so is written with this flag, less the ending.
    ending: str | None = None


def _option(default: T, group: Group, name: str, help: str, metavar: str = "", **rest: Any) -> T:
    return field(default=default, metadata={"flag": Flag(group, name, help, metavar, **rest)})


@dataclass(frozen=True)
class Options:
    """Records store these fields, so a new one needs a default and none may be renamed."""

    source: str = _option("", _INSTALL, "--source", "the DeepSpeed to test", "PATH|VERSION|URL@REF")
    stack: str = _option(
        "current",
        _INSTALL,
        "--stack",
        "the set of pins: current, or original if the job has it",
        "NAME",
        read=values.stack,
    )
    ops: tuple[str, ...] = _option(
        (), _COMPILE, "--ops", "build only these ops", "A,B", read=values.ops, write=values.joined
    )
    architectures: tuple[str, ...] = _option(
        (),
        _COMPILE,
        "--arch",
        "build for these architectures",
        "8.0,9.0",
        read=values.architectures,
        write=values.joined,
        many_words=True,
    )
    dry_run: bool = _option(False, _RUN, "--dry-run", "print every step, command and variable")
    accelerator: str = _option(
        "", _RUN, "--accelerator", "rehearse without the job's hardware", "cpu", read=values.only("cpu")
    )
    phases: tuple[str, ...] = _option(
        (),
        _RUN,
        "--phase",
        "only this phase or other action; may repeat",
        "NAME",
        read=values.names,
        check=values.known_phases,
        write=list,
    )
    # Companions that leave their pin, each with the ref to use.
    refs: tuple[tuple[str, str], ...] = _option(
        (),
        _INSTALL,
        "--ref",
        "a companion at this ref",
        "NAME=REF",
        read=values.refs,
        check=values.known_companions,
        write=values.assignments,
        shorthands=(
            Shorthand("--latest", "a companion at its upstream head", "NAME", values.heads, "=HEAD"),
            Shorthand("--mii-branch", "MII at this ref instead of its pin", "REF", values.mii_ref),
        ),
    )
    host_torch: bool = _option(
        False,
        _INSTALL,
        "--torch",
        "cpu: the CPU build of the job's torch; host: the torch of the Python that started the job",
        "cpu|host",
        read=values.torch_is("host"),
        write=lambda _: ["host"],
    )
    offline: bool = _option(False, _INSTALL, "--offline", "use no network")
    wheelhouse: Path | None = _option(
        None, _INSTALL, "--wheelhouse", "also install from this folder", "DIR", read=values.path
    )
    shard: tuple[int, int] | None = _option(
        None,
        _RUN,
        "--shard",
        "one share of the tests, or of the ops",
        "I/N",
        read=values.shard,
        write=values.shard_text,
    )
    timeout: float | None = _option(
        None,
        _RUN,
        "--timeout",
        "a deadline for the whole job",
        "SECONDS",
        read=values.seconds,
        write=values.seconds_text,
    )
    python: str = _option("", _INSTALL, "--python", "the Python of the job's virtualenv", "X.Y")
    seed: int | None = _option(None, _TEST, "--seed", "pytest-randomly's seed", "N", read=values.whole_number)
    # None means the job's own.
    jit_ops: tuple[str, ...] | None = _option(
        None,
        _COMPILE,
        "--jit-ops",
        "the JIT ops to compile before the tests start",
        "A,B|none",
        read=values.ops_or_none,
        write=values.joined,
    )
    debug_info: bool = _option(False, _COMPILE, "--debug-info", "keep debug information in the ops")
    preload: bool = _option(
        True, _TEST, "--no-preload", "start pytest and each rank cold, with imports of its own"
    )
    pytest_arguments: tuple[str, ...] = ()
    install_only: bool = _option(False, _INSTALL, "--install-only", "stop once everything is installed")
    accept_flaky: bool = _option(
        False, _TEST, "--accept-flaky", "a test that passes its second try is no failure"
    )
    second_try: bool = _option(
        False, _TEST, "--second-try", "try each failed test again alone, even if you chose the tests"
    )
    accept_loss: bool = _option(False, _TEST, "--accept-loss", "stop warning of tests that no longer run")
    # None means the job's own.
    test_timeout: float | None = _option(
        None,
        _TEST,
        "--test-timeout",
        "a deadline for each test",
        "SECONDS",
        read=values.seconds,
        write=values.seconds_text,
    )
    ranks: int = _option(
        0, _TEST, "--ranks", "on the CPU, let distributed tests have up to N ranks", "N", read=values.ranks
    )
    replay: Path | None = _option(
        None, _CHOOSE, "--replay", "repeat that run's tests in their order", "RUN_FOLDER", read=values.path
    )

    # Packages that leave their pin, each with the version to use.
    versions: tuple[tuple[str, str], ...] = _option(
        (),
        _INSTALL,
        "--with",
        "a package at this version, or at any that fits, for this run; may repeat",
        "NAME[==VERSION]",
        read=values.versions,
        write=values.pins,
    )
    verbose: bool = _option(False, _RUN, "--verbose", "stream every command's output; the default in CI")
    failed: bool = _option(
        False, _CHOOSE, "--failed", "only the tests that failed in the last run on this checkout"
    )
    variables: tuple[tuple[str, str], ...] = _option(
        (),
        _TEST,
        "--env",
        "give the tests a variable, even one that the job would ignore; may repeat",
        "NAME=VALUE",
        read=values.variables,
        write=values.assignments,
    )
    record_use: bool = _option(False, _CHOOSE, "--record-use", "note what each test uses, for --changed")
    # The base of the change, which is empty for the main branch. None runs every test.
    changed: str | None = _option(
        None,
        _CHOOSE,
        "--changed",
        "only the tests that the change since BASE can affect",
        "BASE",
        read=values.base,
        write=lambda base: [base] if base else [],
        may_stand_alone=True,
    )
    budget: float | None = _option(
        None,
        _CHOOSE,
        "--budget",
        "like --changed, but spend about this long, on the tests most likely to fail",
        "SECONDS",
        read=values.seconds,
        write=values.seconds_text,
    )

    # Empty means the workflow's image, and None no container.
    container: str | None = _option(
        None,
        _RUN,
        "--container",
        "run in the workflow's image, or in this one",
        "IMAGE",
        read=values.image,
        check=values.known_image,
        write=lambda image: [image] if image else [],
        may_stand_alone=True,
    )
    # sbatch's options with their values. None means no cluster.
    slurm: tuple[tuple[str, str], ...] | None = _option(
        None,
        _RUN,
        "--slurm",
        "submit to Slurm, with these options of sbatch",
        "NAME=VALUE",
        read=values.sbatch_options,
        write=values.sbatch_texts,
        may_stand_alone=True,
    )
    shards: int = _option(0, _RUN, "--shards", "with --slurm, an array of N shards", "N", read=values.shards)
    # The other value of host_torch's flag.
    cpu_torch: bool = _option(
        False, _INSTALL, "--torch", "", "cpu|host", read=values.torch_is("cpu"), write=lambda _: ["cpu"]
    )

    @property
    def is_remote(self) -> bool:
        return self.container is not None or self.slurm is not None

    def by_flag(self) -> list[tuple[str, list[str]]]:
        """Each flag as it would be typed, with the words that follow it. Defaults are left out."""
        typed: list[tuple[str, list[str]]] = []
        for name, flag in _FLAGS.items():
            if (value := getattr(self, name)) == getattr(Options, name):
                continue
            if flag.may_stand_alone:
                typed.append((flag.name, list(flag.write(value))))
            elif flag.metavar:
                typed += [(spelling, [text]) for spelling, text in map(flag.spell, flag.write(value))]
            else:
                typed.append((flag.name, []))
        return typed

    def arguments(self) -> list[str]:
        """The command-line form, without the pytest arguments."""
        return [word for flag, words in self.by_flag() for word in (flag, *words)]


_FLAGS: dict[str, Flag] = {item.name: item.metadata["flag"] for item in fields(Options) if item.metadata}
# Fields may share a flag. The first of them declares it, and each reads what was typed.
_FIRST_FIELDS = {flag.name: name for name, flag in reversed(_FLAGS.items())}


def parse_options(job: Job, arguments: Sequence[str], usage: str = "") -> Options:
    """`usage` is the form of the command that was typed, for `--help`. Default: nox's."""
    own, for_pytest = split_at_dashes(arguments)
    given: dict[str, Any] = {}
    parsed = vars(_parser(job, usage).parse_args(own))
    for name, flag in _FLAGS.items():
        if (typed := parsed.get(_FIRST_FIELDS[flag.name])) is None:
            continue
        try:
            given[name] = flag.check(_read(name, typed), job)
        except ValueError as error:
            raise Failure(f"{flag.name} takes {error}, not {typed[-1]!r}.") from error
    if "budget" in given:
        given.setdefault("changed", "")
    options = Options(**given, pytest_arguments=tuple(for_pytest))
    _refuse_contradictions(job, options)
    return options


def split_at_dashes(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """The words before the first `--`, and those after it."""
    words = list(arguments)
    end = words.index("--") if "--" in words else len(words)
    return words[:end], words[end + 1 :]


def takes_words(word: str) -> str | None:
    """For a job's option, how many words may follow it: "0", "1" or "*". None for any other word."""
    name, equals, _ = word.partition("=")
    for flag in _FLAGS.values():
        if name == flag.name or name in (short.name for short in flag.shorthands):
            many = flag.many_words or flag.may_stand_alone
            return "0" if equals or not flag.metavar else "*" if many else "1"
    return None


def options_in_stored_command(command: Sequence[str]) -> Options:
    """The options that `Options.arguments` wrote into an old record's command. Its job may be gone."""
    shorthands = {short.name: (name, short) for name, flag in _FLAGS.items() for short in flag.shorthands}
    typed: dict[str, list[str]] = {}
    texts: list[str] = []
    shorthand = None
    for word in command:
        if word in _FIRST_FIELDS or word in shorthands:
            name, shorthand = shorthands.get(word) or (_FIRST_FIELDS[word], None)
            texts = typed.setdefault(name, [])
        elif word != "--":
            texts += shorthand.expand(word) if shorthand else [word]
    given = {}
    for name, texts in typed.items():
        # A value that was hidden as a secret must not keep the record from opening.
        with suppress(Failure, ValueError, IndexError):
            given[name] = _read(name, texts)
    return Options(**given)


def _read(name: str, typed: list[str]) -> Any:
    flag = _FLAGS[name]
    return flag.read(typed) if flag.metavar else not getattr(Options, name)


def _refuse_contradictions(job: Job, options: Options) -> None:
    job.stack(options.stack)
    if options.pytest_arguments and not job.all_phases:
        raise Failure(f"{job.name} runs no tests, so it takes no pytest arguments.")
    if options.ranks and not job.all_phases:
        raise Failure(f"{job.name} runs no tests, so it takes no --ranks.")
    if options.ranks and "cpu" not in (job.needs.accelerator, options.accelerator):
        raise Failure(
            f"--ranks is for the CPU. In {job.name} a test gets one rank for each device.",
            "Add --accelerator cpu to rehearse the job with ranks.",
        )
    compiles = options.ops or options.architectures or options.jit_ops or options.debug_info
    if not job.installs_deepspeed and (compiles or options.host_torch or options.shard or options.shards):
        raise Failure(f"{job.name} installs no DeepSpeed, so it takes no options for ops, torch or shards.")
    if options.cpu_torch:
        _refuse_cpu_torch(job, options)
    unpinned = {name for name, _ in options.versions}
    if (options.host_torch or job.stack(options.stack).image_torch) and unpinned & set(TORCH_FAMILY):
        raise Failure("This run uses the host's torch, so --with cannot choose another.")
    if both := unpinned & {name for name, _ in options.refs}:
        raise Failure(f"{both.pop()} is to come both from git and, through --with, from a release.")
    if options.failed and not job.all_phases:
        raise Failure(f"{job.name} runs no tests, so it takes no --failed.")
    for_pytest = PytestArguments.parse(options.pytest_arguments)
    coverage_request(for_pytest)
    if for_pytest.measures_coverage and (options.record_use or options.is_remote):
        raise Failure("--cov goes with none of --record-use, --container and --slurm.")
    if (options.failed or for_pytest.repeats_failures) and (options.shard or options.shards):
        raise Failure("The last failures are this machine's own, so they cannot be split into shards.")
    if options.failed and options.replay:
        raise Failure("--replay runs the tests of the run that it names, so it takes no --failed.")
    needs_tests = options.record_use or options.budget
    if not job.all_phases and (needs_tests or (options.changed is not None and not job.can_follow_a_change)):
        raise Failure(f"{job.name} runs no tests, so it takes none of --record-use, --changed and --budget.")
    if options.budget and (options.shard or options.shards):
        raise Failure("Each shard would choose other tests for its --budget, so the two do not go together.")
    if options.changed is not None and (options.record_use or options.replay):
        raise Failure("--changed leaves tests out, so it goes with neither --record-use nor --replay.")
    if options.replay and (options.shard or options.shards):
        raise Failure("--replay runs the tests of the run that it names, so it takes no --shard.")
    if options.slurm is not None and for_pytest.debugs:
        raise Failure("A Slurm job has no terminal for the debugger.", "Start the run inside `srun --pty`.")
    if options.shards and (options.slurm is None or options.shard):
        raise Failure("--shards N runs all N shards on Slurm, so it takes --slurm and no --shard.")


def _refuse_cpu_torch(job: Job, options: Options) -> None:
    if not job.installs_deepspeed:
        raise Failure(f"{job.name} installs no torch, so it takes no --torch.")
    if job.build.target not in (None, "cpu"):
        raise Failure(f"{job.name} compiles for {job.build.target}, which torch's CPU build cannot.")
    if "cpu" not in (job.needs.accelerator, options.accelerator):
        raise Failure(
            f"{job.name} needs a torch for {job.needs.accelerator}.",
            "Add --accelerator cpu to rehearse it with torch's CPU build.",
        )


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        dashes = "another --" if self.prog == "nox" else "--"
        raise Failure(f"{message}.", f"--help lists the options. Arguments for pytest go after {dashes}.")


def _parser(job: Job, usage: str) -> _Parser:
    usage = usage or f"nox -s {job.name} -- [OPTIONS] [-- PYTEST ARGS]"
    parser = _Parser(
        prog=usage.split()[0],
        usage=usage.replace("%", "%%"),
        description=job.summary,
        allow_abbrev=False,
        argument_default=argparse.SUPPRESS,
    )
    sections = {group: parser.add_argument_group(group.title) for group in _GROUPS}
    for name, flag in _FLAGS.items():
        if name != _FIRST_FIELDS[flag.name]:
            continue
        add, is_shown = sections[flag.group].add_argument, flag.group.applies_to(job)
        text = flag.help if is_shown else argparse.SUPPRESS
        if not flag.metavar:
            add(flag.name, dest=name, action="store_true", help=text)
        elif flag.many_words or flag.may_stand_alone:
            count = "*" if flag.may_stand_alone else "+"
            add(flag.name, dest=name, action="extend", nargs=count, metavar=flag.metavar, help=text)
        else:
            add(flag.name, dest=name, action="append", metavar=flag.metavar, help=text)
        for short in flag.shorthands:
            text = short.help if is_shown else argparse.SUPPRESS
            add(short.name, dest=name, action="extend", type=short.expand, metavar=short.metavar, help=text)
    return parser
