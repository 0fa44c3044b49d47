"""A bisection from its request to its finding."""

import math
import os
import shlex
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import msgspec

from dsci.bisection.candidate import Candidate, short
from dsci.bisection.conclusion import conclusion
from dsci.bisection.culprits import Boundary, CulpritSearch, describe_moves
from dsci.bisection.finding import Finding
from dsci.bisection.journal import migrate_journal
from dsci.bisection.judge import Judge, NoCulprit
from dsci.bisection.progress import Progress
from dsci.bisection.renames import former_test
from dsci.bisection.repeat import repeat_command
from dsci.bisection.request import BisectRequest
from dsci.bisection.search_space import SearchSpace
from dsci.bisection.trials import TRIALS, Runner, TimeIsUp
from dsci.engine.actions.selection.choice import can_affect
from dsci.engine.actions.selection.stored import stored_map
from dsci.engine.actions.selection.use_map import NoChoice
from dsci.engine.core.log import Log
from dsci.engine.core.shell import open_shell
from dsci.engine.core.variables import job_variables
from dsci.host.files import digest, remove
from dsci.model.errors import Failure
from dsci.model.job import DEEPSPEED
from dsci.model.record import Hardware
from dsci.report.changes import describe_hardware
from dsci.store.home import unused

# Below this, a search that has used up its trials names no culprit.
_SURE_ENOUGH = 0.95
_OTHER_FAILURES_NAMED = 3


def investigate(request: BisectRequest, fresh: bool = False, seconds: float = math.inf) -> Finding:
    started = time.monotonic()
    with _open_space(request) as space:
        progress = Progress(space.shell.log.redactor)
        good, bad = space.ends(request.good, request.bad)
        finding = Finding(request.plan.job.name, good_run=request.good.run, bad_run=request.bad.run)
        finding.moved, finding.notes = describe_moves(space, good, bad), space.notes
        progress.say(f"Moved: {'; '.join(finding.moved) or 'nothing'}.")
        journal = space.folder / f"journal-{digest(good, bad, space.uncommitted, space.packages.locked)}.json"
        if not journal.exists():
            _forget_trials(space)
            migrate_journal(journal, request.plan.job.name, request.plan.options)
        if fresh:
            _forget_trials(space)
        if request.red and request.red.record.options.is_remote:
            finding.notes.append(
                "The red run was in a container or on Slurm. The trials run on this machine."
            )
        judge = Judge(Runner(space, journal, request.seed, started + seconds), progress)
        try:
            _search(request, space, judge, (good, bad), finding)
        except NoCulprit as reason:
            finding.conclusion = f"No culprit. {reason}"
            finding.notes += _changes_of_the_machine(request)
        except (TimeIsUp, KeyboardInterrupt) as stop:
            _stop_early(finding, judge, interrupted=isinstance(stop, KeyboardInterrupt))
        if finding.status not in ("found", "unfinished"):
            # The machine may be mended, or a skipped commit may build, by the next time.
            remove(journal)
        finding.failure = judge.symptom if judge.symptom.message else None
        finding.trials = judge.trials
        finding.notes += _other_failures(judge)
        if resumed := judge.runner.resumed:
            finding.notes.append(f"{resumed} of the trials ran at an earlier start. --fresh forgets them.")
        finding.seconds = round(time.monotonic() - started, 1)
        redacted = space.shell.log.redactor.data(msgspec.to_builtins(finding))
    return msgspec.convert(redacted, Finding)


def _stop_early(finding: Finding, judge: Judge, interrupted: bool) -> None:
    finding.interrupted = interrupted
    if finding.culprits:
        finding.notes.append("It stopped before it had checked a cure.")
    else:
        finding.status, finding.so_far = "unfinished", judge.so_far
    if not interrupted and sum(bool(trial.folder) for trial in judge.trials) == judge.runner.resumed:
        finding.notes.append("No new trial could finish in this time, so the bisection needs more.")
    finding.conclusion = conclusion(finding)
    judge.progress.say("Stopped. The finished trials are kept, and the same command resumes.")


@contextmanager
def _open_space(request: BisectRequest) -> Iterator[SearchSpace]:
    """The same command gets the same folder again."""
    plan = request.plan
    key = digest(plan.job, plan.options, str(plan.source), request.good, request.bad, request.red_folder)
    folder = request.folder or plan.home.bisections / f"{plan.job.name}-{key}"
    with unused(folder) as is_free:
        if not is_free:
            raise Failure("This bisection is already running.")
        folder.mkdir(exist_ok=True)
        os.utime(folder)
        with open_shell(_SilentLog(folder), plan.options.offline) as shell:
            variables = job_variables(plan, Hardware(), shell.variables)
            # The user's checkout may be anywhere, even inside DSCI_HOME.
            del variables["GIT_CEILING_DIRECTORIES"]
            shell.hold(plan.home.uv_cache)
            yield SearchSpace(plan, shell.with_variables(variables), folder)


def _forget_trials(space: SearchSpace) -> None:
    for path in (*space.folder.glob("journal-*"), space.folder / TRIALS):
        remove(path)


class _SilentLog(Log):
    """A command that fails puts its output into its error."""

    def say(self, text: str, *, live: bool = True) -> None:
        pass


def _search(
    request: BisectRequest,
    space: SearchSpace,
    judge: Judge,
    ends: tuple[Candidate, Candidate],
    finding: Finding,
) -> None:
    good, bad = ends
    judge.confirm_bad(request, bad)
    if good == bad:
        raise NoCulprit(
            "Both ends have the same commits and packages, so the machine or chance is the cause."
        )
    culprit_search, boundaries = _narrow(space, judge, good, bad)
    finding.culprits = [boundary.culprit for boundary in boundaries]
    finding.confidence = round(culprit_search.confidence, 4)
    finding.failure_rate = judge.failure_rate()
    finding.repeat = repeat_command(request, space, judge, boundaries[0].first_bad)
    finding.status = "range" if any(culprit.skipped for culprit in finding.culprits) else "found"
    if culprit_search.confidence < _SURE_ENOUGH:
        finding.status = "unsure"
    else:
        _find_cure(culprit_search, bad, boundaries, finding)
    for boundary in boundaries:
        if boundary.last_good in judge.absent and boundary.last_good:
            finding.notes.append(f"Just before the culprit, {judge.absent[boundary.last_good]}.")
    if judge.scope.replay:
        finding.notes.append("The test passes alone. It fails after the tests that ran before it.")
    finding.conclusion = conclusion(finding)


def _narrow(
    space: SearchSpace, judge: Judge, good: Candidate, bad: Candidate
) -> tuple[CulpritSearch, list[Boundary]]:
    """A search that ends at a commit which only renames the test starts again, with the former id too."""
    while True:
        judge.confirm_good(good)
        culprit_search = CulpritSearch(space, judge, _use_map_filter(space, judge))
        boundaries = culprit_search.boundaries(good, bad)
        for boundary in boundaries:
            if former := former_test(space, judge, boundary):
                note = f"Before {short(boundary.culprit.first_bad)}, the test was {former}."
                judge.progress.say(note)
                space.notes.append(note)
                judge.follow_rename(former)
                break
        else:
            return culprit_search, boundaries


def _use_map_filter(space: SearchSpace, judge: Judge) -> Callable[[str, str], bool] | None:
    if not judge.symptom.test or judge.scope.replay:
        return None
    try:
        # Maps are recorded with the pins. That is close enough for a hint.
        use = stored_map(space.plan.home, replace(space.plan.identity, unpinned=()))
    except NoChoice:
        return None
    tests = [judge.symptom.test]
    return lambda old, new: can_affect(use, space.repository(DEEPSPEED).folder, tests, old, new)


def _find_cure(
    culprit_search: CulpritSearch, bad: Candidate, boundaries: list[Boundary], finding: Finding
) -> None:
    """One pin cures a pair too."""
    space, plan = culprit_search.space, culprit_search.space.plan
    for boundary in boundaries:
        name, value = boundary.culprit.name, boundary.culprit.last_good
        if name == DEEPSPEED or not (value and boundary.last_good):
            continue
        is_package = boundary.culprit.kind == "release"
        pin = f"{name}=={value}" if is_package else f"{name}={value}"
        if not culprit_search.cures(bad, name, value):
            finding.notes.append(f"{pin} alone does not make the bad end pass. Something else breaks it too.")
            continue
        if is_package and space.packages.is_yanked(name, value):
            finding.notes.append(
                f"{name} {value} has been withdrawn from the index, so prefer an earlier one."
            )
        stack = [] if plan.stack.name == "current" else ["--stack", plan.stack.name]
        what = ["--job", plan.job.name, "--package", pin] if is_package else ["--git", pin]
        finding.pin, finding.pin_command = pin, shlex.join(["dsci", "lock", *what, *stack])
        return


def _changes_of_the_machine(request: BisectRequest) -> list[str]:
    if not (request.green and request.red):
        return []
    before, after = (
        {**run.toolchain, **describe_hardware(run.hardware)} for run in (request.green, request.red.record)
    )
    changes = [
        f"{name} {before[name]} -> {after[name]}"
        for name in before
        if after.get(name, before[name]) != before[name]
    ]
    return [f"Between the two runs, the machine changed: {'; '.join(changes)}."] if changes else []


def _other_failures(judge: Judge) -> list[str]:
    notes = [
        f"Not traced, and maybe of another cause: {symptom}"
        for symptom in judge.others[:_OTHER_FAILURES_NAMED]
    ]
    if (more := len(judge.others) - _OTHER_FAILURES_NAMED) > 0:
        notes.append(f"The run failed in {more} more ways.")
    return notes
