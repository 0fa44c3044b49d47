"""What a run leaves behind in `record.json`.

Stored records must open in every later release: add fields with defaults, and never rename one.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from dsci.model.errors import Cause as Cause
from dsci.model.options import Options, options_in_stored_command

FORMAT = 1
KNOWN_FAILURE = "known failure: "
NEEDS_A_GPU = "needs a GPU: "
NO_MODEL_HUB = "this machine cannot reach the model hub"
PASSES_ALONE = "passes alone"
FAILS_AGAIN = "fails again"
NOTHING_PASSED_IN_THE_BUDGET = "No test passed: all that the budget reached were skipped."

Status = Literal["running", "passed", "failed", "cancelled"]


@dataclass
class StepResult:
    name: str
    status: Status = "running"
    # Seconds after the run's start.
    started: float = 0.0
    seconds: float = 0.0
    # Relative to the run's folder.
    log: str = ""
    commands: list[list[str]] = field(default_factory=list)


# Its name in the first two releases.
Step = StepResult


@dataclass
class Compilation:
    extension: str
    source: str
    outcome: Literal["cached", "compiled", "failed"]
    started: float = 0.0
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    peak_mib: int = 0
    precompiled_header: bool = False
    # A test loaded an op that was not built yet.
    on_demand: bool = False


@dataclass
class OpResult:
    """One precompiled op. It is verified when it has no problems."""

    name: str
    module: str = ""
    loaded: bool = False
    architectures: list[str] = field(default_factory=list)
    # Requested, but removed by the op's own builder.
    dropped: list[str] = field(default_factory=list)
    # The comparison with torch's result, or why there was none.
    numeric: str = ""
    problems: list[str] = field(default_factory=list)


@dataclass
class Counts:
    passed: int = 0
    failed: int = 0
    skipped: int = 0
    # Passed on the second try; also counted in `passed`.
    flaky: int = 0


@dataclass
class PhaseResult:
    """One test phase.

    In its JUnit file each case has the attributes `file` (from the project's root) and `line`, and the
    property `nodeid`. A flaky case has the property `flaky` with its first failure's message. A failed one
    may have `second_try` (PASSES_ALONE or FAILS_AGAIN), and `raised_at` with the `file:line` of its rank's
    failure. An excused failure is skipped with a message that starts with KNOWN_FAILURE or NEEDS_A_GPU.
    """

    name: str
    status: Status = "running"
    # Relative to the run's folder.
    junit: str = ""
    tests: Counts = field(default_factory=Counts)
    project: str = "deepspeed"
    # Where pytest ran, from the project's root.
    folder: str = "tests"
    workers: int = 0
    seed: int | None = None
    # The `deepspeed/__init__.py` that the tests imported.
    imported: str = ""
    skipped_for_devices: int = 0
    # The excused failures among `tests.skipped`.
    excused: int = 0
    # With `--shard`: a digest of the whole split, which every shard must agree on.
    split: str = ""
    # The user chose among its tests. None in records that don't say.
    narrowed: bool | None = None
    # As in the job's phase.
    may_only_skip: bool = False
    # With `--changed`: how many of the phase's tests the change cannot affect.
    left_out: int = 0
    # `left_out` counts only this shard's share. In older records, each shard counts the whole phase.
    left_out_is_own_share: bool = False
    # It failed for a reason other than a test's failure.
    broke: bool = False
    # The earlier failures that need not be repeated any more.
    settled: list[str] = field(default_factory=list)
    # A digest of the files that it tested.
    source: str = ""
    # With `--budget`: how many collected tests it had no time for.
    unreached: int = 0


@dataclass
class Selected:
    """What `--changed` decided."""

    # The commit that the change started from.
    base: str
    map_commit: str = ""
    # Why no test was left out after all.
    why_all: str = ""
    # The changed code that no passing test of the map ran. With a budget, that no test of this run reached.
    not_run: list[str] = field(default_factory=list)
    # How many tests the map has, if none was affected and so no phase started.
    left_out_unprepared: int = 0
    # With `--budget`: why there was no map, so that it guessed.
    why_guessed: str = ""
    # With `--budget`: the tests that were too far down the order to be collected, and the time that it used.
    uncollected: int = 0
    seconds_spent: float = 0.0
    # With `--budget`: how many tests it did not run because they failed when the map was recorded.
    failed_in_map: int = 0


@dataclass
class Revision:
    """Where DeepSpeed or a companion came from."""

    origin: str
    commit: str = ""
    version: str = ""
    uncommitted_changes: bool = False
    # The pin that this run left, if it left one.
    pinned: str = ""
    # With `--shard`: a digest of its files, uncommitted changes included.
    content: str = ""
    # How many paths are missing or edited without `git status` saying so, as in a sparse checkout.
    hidden_paths: int = 0
    # The files that differ from the commit, each with the start of its checksum. At most 200.
    edits: dict[str, str] = field(default_factory=dict)
    # For a checkout: the job's private copy of it.
    copy: str = ""


@dataclass
class Device:
    name: str
    capability: str = ""
    memory_mib: int = 0


@dataclass
class Hardware:
    system: str = ""
    cpu: str = ""
    cores: int = 0
    memory_mib: int = 0
    gpus: list[Device] = field(default_factory=list)
    npus: list[Device] = field(default_factory=list)
    driver: str = ""
    amd_gpus: list[Device] = field(default_factory=list)
    hpus: list[Device] = field(default_factory=list)
    xpus: list[Device] = field(default_factory=list)


@dataclass(frozen=True)
class Identity:
    """What makes runs comparable. The history keeps each identity apart, and shards must share one."""

    job: str
    stack: str
    rehearsal: bool = False
    ranks: int = 0
    # X.Y
    python: str = ""
    host_torch: bool = False
    # The companions and packages that left their pins.
    unpinned: tuple[str, ...] = ()
    # The checkout or repository, without its commit.
    source: str = ""


@dataclass(kw_only=True)
class Findings:
    """The part of a record that the steps fill in. They only write to it."""

    # Only some ops, architectures, phases or tests were asked for, or the checkout hides files.
    partial: bool = False
    # In the order they happened.
    causes: list[Cause] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # What even a green run has not shown. Every summary has these, right below its verdict.
    cautions: list[str] = field(default_factory=list)
    revisions: dict[str, Revision] = field(default_factory=dict)
    packages: dict[str, str] = field(default_factory=dict)
    # With `--with`: each package that left its pin, with the pinned version. Empty if it had none.
    left_pins: dict[str, str] = field(default_factory=dict)
    toolchain: dict[str, str] = field(default_factory=dict)
    hardware: Hardware = field(default_factory=Hardware)
    compilations: list[Compilation] = field(default_factory=list)
    ops: list[OpResult] = field(default_factory=list)
    # With `--shard`: a digest of what the ops were split by and built for.
    op_split: str = ""
    phases: list[PhaseResult] = field(default_factory=list)
    # Relative to the run's folder.
    wheel: str = ""
    sdist: str = ""
    selected: Selected | None = None
    # What commands printed for the report, by action. The first row is the header.
    tables: dict[str, list[list[str]]] = field(default_factory=dict)
    # The steps that failed because a command could not get ready, and so checked nothing.
    unstarted: list[str] = field(default_factory=list)


@dataclass
class Record(Findings):
    id: str
    job: str
    format: int = FORMAT
    stack: str = "current"
    status: Status = "running"
    # ISO 8601, UTC.
    started: str = ""
    seconds: float = 0.0
    rehearsal: bool = False
    # It was to check nothing: `--install-only`, or pytest only listed.
    install_only: bool = False
    # What the tests ran on: cpu, cuda or npu. Empty in records that don't say.
    accelerator: str = ""
    # With `--ranks`: how many ranks a distributed test could have on the CPU.
    ranks: int = 0
    # With `--accept-loss`: tests that passed before and no longer run are not missed again.
    accepts_loss: bool = False
    # "I/N", or empty.
    shard: str = ""
    # The command that repeats the run. It is only shown: `options` says what was asked for.
    repeat: list[str] = field(default_factory=list)
    pytest_arguments: list[str] = field(default_factory=list)
    steps: list[StepResult] = field(default_factory=list)
    # With `--shard`: a digest of the job's data, which every shard must agree on.
    definition: str = ""
    # None in records that don't say.
    identity: Identity | None = None
    options: Options = field(default_factory=Options)

    def __post_init__(self) -> None:
        if self.options == Options():
            # Older records have their options only as the words of `repeat`.
            stored = options_in_stored_command(self.repeat)
            self.options = replace(stored, pytest_arguments=tuple(self.pytest_arguments))

    @property
    def unreached(self) -> int:
        """How many chosen tests a budget left no time for."""
        return sum(phase.unreached for phase in self.phases) + (
            self.selected.uncollected if self.selected else 0
        )

    def command_with(self, options: Options) -> list[str]:
        """The command that started this run, with these options instead of its own."""
        # `dsci run JOB` or `nox -s JOB`.
        return job_command(self.repeat[:3], options) if self.repeat else []


def job_command(command_start: Sequence[str], options: Options) -> list[str]:
    """`command_start` is the command up to its options. `-- PYTEST ARGS` may follow the result."""
    dashes = ["--"] if command_start[0] == "nox" and command_start[-1] != "--" else []
    # A loss is accepted once. Whoever pastes the command must not accept the next one unawares.
    return [*command_start, *dashes, *replace(options, accept_loss=False, verbose=False).arguments()]


def identity_of(record: Record) -> Identity:
    """A record's identity, pieced together from its other fields if it has none."""
    python = ".".join(record.toolchain.get("python", "").split(".")[:2])
    return record.identity or Identity(record.job, record.stack, record.rehearsal, record.ranks, python)
