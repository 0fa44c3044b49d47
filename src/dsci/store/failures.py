"""The tests that have failed on a checkout and are not yet mended, for `--failed` and pytest's `--lf`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from dsci.host.files import digest
from dsci.host.json_files import read_cached_json, write_json
from dsci.model.case import Case
from dsci.model.options import Options
from dsci.model.pytest_arguments import PytestArguments
from dsci.model.record import PASSES_ALONE, Identity, Record, identity_of
from dsci.store.home import Home, locked

# In place of a test's id: the phase failed by itself, as when pytest cannot start.
WHOLE_PHASE = ""
# What a record has in place of a secret.
_HIDDEN = "***"


@dataclass(frozen=True)
class Conditions:
    """The options of a run that may decide whether a test runs, and how it ends."""

    options: tuple[str, ...] = ()
    pytest_arguments: tuple[str, ...] = ()

    @classmethod
    def of(cls, run: Options) -> "Conditions":
        decisive = Options(
            stack=run.stack,
            python=run.python,
            host_torch=run.host_torch,
            cpu_torch=run.cpu_torch,
            versions=run.versions,
            refs=run.refs,
            ops=run.ops,
            architectures=run.architectures,
            accelerator=run.accelerator,
            ranks=run.ranks,
            preload=run.preload,
            test_timeout=run.test_timeout,
            variables=tuple((name, value) for name, value in run.variables if _HIDDEN not in value),
        )
        typed = PytestArguments.parse(run.pytest_arguments).conditions.arguments
        words = (word for item in typed if _HIDDEN not in (item.value or "") for word in item.words)
        return cls(tuple(decisive.arguments()), tuple(words))

    @property
    def words(self) -> list[str]:
        return [*self.options, *(["--", *self.pytest_arguments] if self.pytest_arguments else [])]


@dataclass(frozen=True)
class FailedTest:
    phase: str
    id: str
    # No run has chosen other tests since it failed. `--failed` repeats only these, and `--lf` all.
    is_recent: bool = True
    conditions: Conditions = Conditions()
    seed: int | None = None
    # If it passed alone, or may: the folder of the run in whose order it failed.
    replay: str = ""
    # If it was not tried alone: the digest of the source. On that source, passing alone mends nothing.
    untried_on: str = ""


def read_failures(home: Home, identity: Identity) -> list[FailedTest]:
    """The oldest come first."""
    return read_cached_json(_file(home, identity), list[FailedTest]) or []


def remember_failures(home: Home, record: Record, cases: Sequence[Case]) -> None:
    """Add a run's failures. An earlier one goes only if its phase says that it is settled."""
    new = list(_failures_of(record, cases))
    settled = {(phase.name, test) for phase in record.phases for test in phase.settled}
    settled |= {(test.phase, test.id) for test in new}
    is_passed_over = _passed_over_by(record, cases)
    file = _file(home, identity_of(record))
    file.parent.mkdir(parents=True, exist_ok=True)
    with locked(file.parent, "write"):
        earlier = [
            replace(test, is_recent=test.is_recent and not is_passed_over(test))
            for test in read_failures(home, identity_of(record))
            if (test.phase, test.id) not in settled
        ]
        if earlier or new or file.exists():
            write_json(file, [*earlier, *new])


def _passed_over_by(record: Record, cases: Sequence[Case]) -> Callable[[FailedTest], bool]:
    """Whether the user left a test out of this run. A run that was cut short cannot tell."""
    options, typed = record.options, PytestArguments.parse(record.options.pytest_arguments)
    is_cut_short = record.status == "cancelled" or any(
        phase.broke or (typed.most_failures and phase.tests.failed) for phase in record.phases
    )
    if options.failed or is_cut_short or not cases:
        return lambda _: False
    if typed.chooses_tests or options.replay:
        seen = {(case.phase, case.id) for case in cases}
        return lambda test: (test.phase, test.id) not in seen
    return lambda test: bool(options.phases) and test.phase not in options.phases


def _failures_of(record: Record, cases: Iterable[Case]) -> Iterator[FailedTest]:
    here = FailedTest("", WHOLE_PHASE, conditions=Conditions.of(record.options), seed=record.options.seed)
    with_company = {one.name: one.source for one in record.phases if one.tests.passed + one.tests.failed > 1}
    for case in cases:
        if case.outcome == "failed":
            untried_on = "" if case.second_try else with_company.get(case.phase, "")
            replay = str(case.run_folder) if untried_on or case.second_try == PASSES_ALONE else ""
            yield replace(here, phase=case.phase, id=case.id, replay=replay, untried_on=untried_on)
    # With pytest arguments, the fault may be in those.
    if not record.pytest_arguments:
        broken = {phase.name for phase in record.phases if phase.broke and not phase.narrowed}
        yield from (replace(here, phase=name) for name in sorted(broken))


def _file(home: Home, identity: Identity) -> Path:
    return home.history / identity.job / f"failed-{digest(identity.source)}.json"
