"""Sparing a narrowed run the phases without any of its tests. One phase's collection tells for the others."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from dsci.engine.actions.testing.chosen import marker_expression
from dsci.engine.core.plan import Plan
from dsci.host.files import digest, write_atomically
from dsci.model.job import Action, Phase
from dsci.model.pytest_arguments import PytestArguments


@dataclass(frozen=True)
class EarlierPhases:
    """What the phases so far have shown."""

    empty_phases: frozenset[str] = frozenset()
    failures: int = 0


def phases_alike(plan: Plan, phase: Phase) -> dict[str, str]:
    """The other phases that choose among this one's tests by markers alone, each with its expression."""

    def collects(item: Phase) -> Phase:
        return replace(
            item, name="", marker="", workers=0, forked=False, ignores=(), known_failures=(), retry_limit=0
        )

    # Each phase then collects only the files of its own tests.
    if plan.failures_to_repeat or plan.options.budget:
        return {}
    # An empty -m switches off that of pytest.ini.
    if not plan.is_narrowed or any(not text.strip() for text in plan.pytest.values("-m")):
        return {}
    return {
        other.name: marker_expression(plan, other)
        for other in plan.phases
        if other != phase
        and collects(other) == collects(phase)
        and set(other.ignores) >= set(phase.ignores)
        and not PytestArguments.parse(other.words).has("-m")
    }


def in_promising_order(plan: Plan) -> list[Action]:
    """The phases that held none of these tests last time go last, where they may need no pytest."""
    try:
        key, *empty = _file(plan).read_text().splitlines()
    except (OSError, ValueError):
        return list(plan.actions)
    is_repeat = plan.is_narrowed and key == _key(plan)
    return sorted(plan.actions, key=lambda action: is_repeat and action.name in empty)


def remember_empty(plan: Plan, phases: Collection[str]) -> None:
    write_atomically(_file(plan), "\n".join([_key(plan), *phases]).encode())


def _key(plan: Plan) -> str:
    return digest(plan.options.pytest_arguments)


def _file(plan: Plan) -> Path:
    return plan.workspace.root / "empty-phases.txt"
