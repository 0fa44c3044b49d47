"""Which tests a phase runs, and why."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from dsci.engine.core.plan import Plan
from dsci.engine.prepare.sources.targets import Targets, find_targets, narrowed_to
from dsci.model.job import Phase
from dsci.model.pytest_arguments import PytestArguments
from dsci.store.failures import WHOLE_PHASE

# One start of pytest: for each of its workers, the tests that it runs.
Order = list[list[str]]


class Why(Enum):
    """Who chose the tests."""

    JOB = auto()
    PYTEST_ARGUMENTS = auto()
    FAILURES = auto()
    # The phase failed by itself, so a repeat of the failures runs all of it.
    BROKEN_PHASE = auto()
    REPLAY = auto()
    # A budget runs only a part of the phase.
    BUDGET = auto()


@dataclass(frozen=True)
class Budget:
    seconds: float
    # The tests that may run, in their order. A function's or a class's id stands for all its tests.
    order: list[str]
    # How long each of those may take.
    expected: list[float]
    # These run even when the time is up, until one test has failed.
    failures: list[str]
    # The tests that the map has, if there is one. Any other that pytest finds is new, and may run too.
    mapped: list[str] | None
    # A link that the first test makes. Its target is the time at which that began.
    clock: str


@dataclass(frozen=True)
class ChosenTests:
    """pytest's command line says what to collect. Our plugin then applies the fields after `options`."""

    why: Why
    # Both are relative to the phase's folder.
    paths: list[str]
    ignores: list[str]
    # The user's options, and then -m and -k as they are combined with the phase's own.
    options: list[str]
    # If given, only the tests with these ids.
    only: list[str] = field(default_factory=list)
    shard: tuple[int, int] | None = None
    # These have their results, from before a restart.
    done: list[str] = field(default_factory=list)
    order: Order = field(default_factory=list)
    budget: Budget | None = None

    @property
    def is_whole_phase(self) -> bool:
        return self.why in (Why.JOB, Why.BROKEN_PHASE)

    @property
    def repeats_failures(self) -> bool:
        return self.why in (Why.FAILURES, Why.BROKEN_PHASE)

    def the_rest(self, done: Iterable[str], given_up: Collection[str]) -> "ChosenTests":
        """What a restart runs. `given_up` are files."""
        # pytest does not apply --ignore to a file that is itself a target.
        paths = [path for path in self.paths if path.partition("::")[0] not in given_up]
        return replace(self, paths=paths, ignores=[*self.ignores, *given_up], done=list(done))

    def exactly(self, tests: Iterable[str]) -> "ChosenTests":
        return replace(self, only=list(tests), shard=None)


def targets_of(plan: Plan, phase: Phase) -> Targets:
    return find_targets(phase, plan.workspace.tree(phase.project), plan.options.pytest_arguments)


def choose_tests(plan: Plan, phase: Phase, targets: Targets) -> ChosenTests:
    why = Why.REPLAY if plan.options.replay else Why.PYTEST_ARGUMENTS if targets.is_narrowed else Why.JOB
    options = PytestArguments.parse(targets.arguments).for_pytest_itself.words
    # The last -m and the last -k are the only ones that count.
    if phase.marker and plan.pytest.has("-m"):
        options += ["-m", marker_expression(plan, phase)]
    if phase.picks:
        options += ["-k", _both(_picked(phase), plan.pytest.last("-k"))]
    return ChosenTests(why, targets.targets, targets.ignores, options, shard=plan.options.shard)


def only_failures(plan: Plan, phase: Phase, chosen: ChosenTests) -> ChosenTests:
    """Under `--failed` or `--lf`, the earlier failures among the chosen tests. Otherwise all of them."""
    # As in pytest, --lf runs all that was chosen if none of it has failed.
    if not plan.failures_to_repeat or not (
        plan.options.failed or any(_paths_with_failures(plan, other) for other in plan.phases)
    ):
        return chosen
    failed = _failures(plan, phase)
    if WHOLE_PHASE in failed:
        return replace(chosen, why=Why.BROKEN_PHASE if chosen.is_whole_phase else Why.FAILURES)
    return replace(chosen, why=Why.FAILURES, paths=_paths_with_failures(plan, phase), only=failed)


def marker_expression(plan: Plan, phase: Phase) -> str:
    """The -m that pytest gets. The user's narrows the phase's own."""
    return _both(phase.marker, plan.pytest.last("-m"))


def idle_picks(phase: Phase, files: Collection[str]) -> list[str]:
    """A note for each pick that chose no test, of which pytest says nothing."""
    return [
        f"{phase.name} picks {pick.tests or 'all tests'} from {pick.file}, and found none."
        for pick in phase.picks
        if not any(name.endswith(pick.file) for name in files)
    ]


def _failures(plan: Plan, phase: Phase) -> list[str]:
    return [test.id for test in plan.failures_to_repeat if test.phase == phase.name]


def _paths_with_failures(plan: Plan, phase: Phase) -> list[str]:
    root, failed, paths = (
        plan.workspace.tree(phase.project),
        _failures(plan, phase),
        targets_of(plan, phase).targets,
    )
    return paths if WHOLE_PHASE in failed else narrowed_to(paths, failed, root / phase.folder, root)


def _picked(phase: Phase) -> str:
    return " or ".join(
        f"({pick.file} and ({pick.tests}))" if pick.tests else pick.file for pick in phase.picks
    )


def _both(own: str, typed: str | None) -> str:
    typed = (typed or "").strip()
    return f"({own}) and ({typed})" if own and typed else own or typed
