"""A line for each trial, on standard error: standard output is the report's."""

import sys
from contextlib import suppress
from dataclasses import dataclass

from dsci.bisection.trials import Trial
from dsci.host.secrets import Redactor
from dsci.report.outline import duration
from dsci.report.plain import one_line, without_commands


@dataclass
class Progress:
    redactor: Redactor
    _is_under_way: bool = False

    def begin(self, number: int, label: str, left: int | None) -> None:
        self.say(f"Trial {number}{f', about {left} left' if left else ''}: {label} ...", end=" ")
        self._is_under_way = True

    def end(self, number: int, trial: Trial) -> None:
        result = f"{trial.outcome}{f' ({one_line(trial.reason, 160)})' if trial.reason else ''}"
        if self._is_under_way:
            self._is_under_way = False
            self.say(f"{result}, {duration(trial.seconds)}")
        else:
            self.say(f"Trial {number}: {trial.tested} ... {result}{', earlier' if trial.folder else ''}")

    def say(self, text: str, end: str = "\n") -> None:
        start = "\n" if self._is_under_way else ""
        self._is_under_way = False
        line = without_commands(one_line(self.redactor.text(text), 1000))
        # A reader that went away is no reason to lose the bisection.
        with suppress(BrokenPipeError):
            print(f"{start}{line}", end=end, file=sys.stderr, flush=True)
