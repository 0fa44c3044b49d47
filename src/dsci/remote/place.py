"""Where a driver of deepspeed-ci is started: on a machine itself, or in a container on it."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol


@dataclass(frozen=True)
class Launch:
    arguments: list[str]
    # All of the process's variables.
    variables: Mapping[str, str]
    cwd: Path


class Place(Protocol):
    """It is pickled and sent to compute nodes, so it holds no variable's value: that may be a token."""

    def start_python(
        self, arguments: Sequence[str], added: Mapping[str, str], outer: Mapping[str, str]
    ) -> Launch:
        """How to start the driver's Python there. `outer` has the variables of whoever starts it."""

    def prepare_node(self) -> None:
        """Make a compute node ready for `start_python`."""

    def without_devices(self) -> "Place":
        """The same place on a login node."""


@dataclass(frozen=True)
class Host:
    typed_in: Path
    python: str = sys.executable

    def start_python(
        self, arguments: Sequence[str], added: Mapping[str, str], outer: Mapping[str, str]
    ) -> Launch:
        return Launch([self.python, *arguments], {**outer, **added}, self.typed_in)

    def prepare_node(self) -> None:
        pass

    def without_devices(self) -> "Host":
        return self
