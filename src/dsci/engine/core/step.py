"""A step of a job. A run performs it, and `--dry-run` describes it."""

from collections.abc import Iterator
from typing import Protocol, TypeVar

from dsci.engine.core.shell import Command, Shell

T = TypeVar("T")
Value = TypeVar("Value", covariant=True)
Description = Iterator[str | Command]


class Step(Protocol[Value]):
    """A frozen dataclass whose fields are all that it needs. It gives one frozen value."""

    @property
    def name(self) -> str: ...

    @property
    def shell(self) -> Shell: ...

    def perform(self) -> Value: ...

    def describe(self) -> Description:
        """The very commands that `perform` starts, and remarks on the rest of its work."""

    def dry_result(self) -> Value:
        """What `perform` would give, with <placeholders> for what only performing can tell."""


class StepRunner(Protocol):
    """Performs or describes a step, and gives its value."""

    def __call__(self, step: Step[T], independent: bool = False) -> T:
        """If an `independent` step fails, the run is red but goes on, with the step's `dry_result`."""
