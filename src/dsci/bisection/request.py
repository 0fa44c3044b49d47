"""What the user asked for, and the stored runs that fill in the rest."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from packaging.utils import canonicalize_name

from dsci.bisection.symptom import RunResult
from dsci.engine.core.plan import Plan, make_plan
from dsci.model.errors import Failure
from dsci.model.job import DEEPSPEED, Job
from dsci.model.names import parse_pin
from dsci.model.options import Options, parse_options
from dsci.model.pytest_arguments import PytestArguments
from dsci.model.record import Record, Revision
from dsci.project.project import Project
from dsci.report.history import GreenRun, past_of
from dsci.report.locate import find_run, runs_under
from dsci.store.home import Home
from dsci.store.runs import RUN_ID, load_record, run_folders

# A trial has its own choice of tests, its own verdict and its own output, and it runs on this machine.
_NOT_FOR_TRIALS = (
    *("replay", "failed", "changed", "budget", "install_only"),
    *("accept_flaky", "accept_loss", "verbose", "record_use"),
    *("container", "slurm", "shards"),
)


@dataclass
class End:
    """The good or the bad end: a run, and what the user named in place of that run's."""

    run: str = ""
    revisions: dict[str, Revision] = field(default_factory=dict)
    packages: dict[str, str] = field(default_factory=dict)
    named_refs: dict[str, str] = field(default_factory=dict)
    named_versions: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class BisectRequest:
    plan: Plan
    good: End
    bad: End
    red_folder: Path | None
    red: RunResult | None
    green: GreenRun | Record | None
    # The red run's, or else the user's.
    seed: int | None
    # Where the trials are kept, if not in the folder that belongs to this very request.
    folder: Path | None = None


def read_request(
    project: Project, job: Job, good: Sequence[str], bad: Sequence[str], arguments: Sequence[str]
) -> BisectRequest:
    home, typed = Home.locate(), parse_options(job, arguments)
    _refuse_unsuitable(typed)
    (good_end, good_folder), (bad_end, bad_folder) = (_read_end(home, job, texts) for texts in (good, bad))
    folder = bad_folder
    if not (folder or (good and bad and typed.pytest_arguments)):
        folder = _last_red_run(home, project, job, only_if_newest=bool(good or bad))
    record = _record_of(folder, job) if folder else None
    if record and record.status != "failed":
        raise Failure(f"The run {record.id} is not red: its status is {record.status}.")
    green: GreenRun | Record | None = _record_of(good_folder, job) if good_folder else None
    red = RunResult.read(folder, record) if folder and record else None
    if not (green or (good and bad)):
        if folder and red:
            green = _green_before(home, project, folder, red)
        else:
            green = next((record for _, record in _greens(home, project, job.name)), None)
    if not (good or bad or record):
        raise Failure(f"{job.name} has no red run in {home.runs}.", "Run it, or name --good and --bad.")
    if not (good or green):
        raise Failure(f"No green run of {job.name} is known from before.", "Name a good commit with --good.")
    for end, run in ((good_end, green), (bad_end, record if bad_folder or not (good and bad) else None)):
        if run:
            end.run, end.revisions, end.packages = run.id, run.revisions, run.packages
    options = _options(job, typed, arguments, record)
    plan = make_plan(job, replace(options, seed=typed.seed), project.typed_in, project)
    return BisectRequest(plan, good_end, bad_end, folder, red, green, options.seed)


def _refuse_unsuitable(typed: Options) -> None:
    if typed.dry_run:
        raise Failure("A bisection has no dry run: each trial decides which one comes next.")
    if bare := [name for name, version in typed.versions if not version]:
        raise Failure(f"Every trial must get the same {bare[0]}.", f"Write --with {bare[0]}==VERSION.")
    if typed.is_remote:
        raise Failure("A bisection runs its trials here.", "Start it inside the container, or inside `srun`.")
    if (for_pytest := PytestArguments.parse(typed.pytest_arguments)).debugs or for_pytest.only_lists:
        raise Failure("A trial runs its tests unattended, so pytest can neither debug nor only list them.")


def _read_end(home: Home, job: Job, texts: Sequence[str]) -> tuple[End, Path | None]:
    end, folder = End(), None
    companions = {canonicalize_name(companion.name): companion.name for companion in job.companions}
    for text in map(str.strip, texts):
        name, _, ref = text.partition("=")
        if _names_a_run(text):
            folder = _one_run(find_run(home, text) or Path(text))
        elif "=" not in text or canonicalize_name(name.strip()) == DEEPSPEED:
            end.named_refs[DEEPSPEED] = _checked(ref.lstrip("=").strip() if ref else text)
        elif canonicalize_name(name) in companions and not ref.startswith("="):
            end.named_refs[companions[canonicalize_name(name)]] = _checked(ref)
        else:
            end.named_versions.update([parse_pin(text)])
    return end, folder


def _names_a_run(text: str) -> bool:
    """A branch may have the name of a folder, such as `docs`."""
    path = Path(os.path.expanduser(text))
    if os.sep in text:
        return os.path.exists(path)
    return bool(RUN_ID.fullmatch(text) or (text and os.path.isdir(path) and runs_under(path)))


def _checked(ref: str) -> str:
    """Unlike a job's option, this may be any of git's expressions, such as HEAD~20."""
    if not ref or ref.startswith(("-", "^")) or ".." in ref or not ref.isprintable():
        raise Failure(f"{ref!r} is not a commit.", "Give REF, NAME=REF, NAME==VERSION or a run.")
    return ref


def _one_run(folder: Path) -> Path:
    """Of several shards, the first that failed."""
    runs = runs_under(folder)
    return next((run for run in runs if load_record(run).status == "failed"), runs[0])


def _record_of(folder: Path, job: Job) -> Record:
    record = load_record(folder)
    if record.job != job.name:
        raise Failure(f"The run {record.id} is one of {record.job}, not of {job.name}.")
    return record


def _last_red_run(home: Home, project: Project, job: Job, only_if_newest: bool) -> Path | None:
    for folder in run_folders(home, job.name):
        record = load_record(folder)
        if _is_of_another_checkout(record, project):
            continue
        if record.status == "failed":
            return folder
        if record.status == "passed" and only_if_newest:
            return None
        # A green part of the job says nothing about the rest.
        if record.status == "passed" and not (record.partial or record.shard):
            raise Failure(
                f"The last run of {job.name}, {record.id}, is green.",
                "Name an earlier run or a commit with --bad.",
            )
    return None


def _green_before(home: Home, project: Project, folder: Path, red: RunResult) -> GreenRun | Record | None:
    """The history's green run, unless that left the test out and a stored one did not."""
    green, test = past_of(home, folder, red.record).green, red.symptoms()[0].test
    if not (green and green.partial and test) or test in green.passed:
        return green
    for older, record in _greens(home, project, red.record.job):
        passed = (case.id for case in RunResult.read(older, record).cases if case.outcome == "passed")
        if record.id < red.record.id and (not record.partial or test in passed):
            return record
    return green


def _greens(home: Home, project: Project, job: str) -> Iterator[tuple[Path, Record]]:
    for folder in run_folders(home, job):
        record = load_record(folder)
        if record.status == "passed" and not _is_of_another_checkout(record, project):
            yield folder, record


def _is_of_another_checkout(record: Record, project: Project) -> bool:
    if not project.checkout or record.options.source or DEEPSPEED not in record.revisions:
        return False
    return record.revisions[DEEPSPEED].origin != str(project.checkout.resolve())


def _options(job: Job, typed: Options, arguments: Sequence[str], red: Record | None) -> Options:
    """The red run's options, with the user's over them."""
    options = typed
    if red:
        options = parse_options(job, [*red.options.arguments(), *arguments])
        options = replace(options, phases=typed.phases or options.phases)
        if hidden := [name for name, value in options.variables if value == "***"]:
            raise Failure(
                f"The red run's record hides the value of {hidden[0]}.", "Give it again with --env."
            )
        origin = red.revisions.get(DEEPSPEED, Revision("")).origin
        if options.source and not typed.source and origin.startswith("/") and "@" not in options.source:
            # It was typed in a folder that the record does not name.
            options = replace(options, source=origin)
    if job.all_phases:
        options = replace(options, shard=None)
    return replace(options, **{name: getattr(Options, name) for name in _NOT_FOR_TRIALS})
