"""What an option, such as `--changed`, adds to each test phase. It may add a pytest plugin."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from dsci.engine.actions.testing.chosen import ChosenTests
from dsci.engine.core.step import StepRunner
from dsci.engine.prepare.prepared import Prepared
from dsci.model.case import Case
from dsci.model.job import Action, Phase
from dsci.model.record import PhaseResult


class PhasePlugin:
    """This base class adds nothing, and serves every run without such an option."""

    # No test needs to run, so nothing needs to be prepared for one.
    is_idle = False

    def completed(self, prepared: Prepared, run_step: StepRunner) -> "PhasePlugin":
        """This plugin, after any step that had to wait for the virtualenv."""
        return self

    def in_order(self, actions: list[Action]) -> list[Action]:
        return actions

    def attach(self, prepared: Prepared, phase: Phase) -> tuple[Prepared, Phase]:
        """`prepared` and `phase`, with this plugin's variables and pytest arguments."""
        return prepared, phase

    def narrowed(self, prepared: Prepared, phase: Phase, chosen: ChosenTests) -> ChosenTests:
        """Those of the chosen tests that pytest is to collect."""
        return chosen

    @contextmanager
    def around(self, prepared: Prepared, result: PhaseResult, cases: Mapping[str, Case]) -> Iterator[None]:
        """Holds while pytest runs and fills `cases`."""
        yield
