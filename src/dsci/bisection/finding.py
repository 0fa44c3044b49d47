"""What a bisection found. This is also its JSON: fields are only ever added."""

from dataclasses import dataclass, field
from typing import Literal

from dsci.bisection.symptom import Symptom
from dsci.bisection.trials import Trial


@dataclass
class Culprit:
    # DeepSpeed, a companion or a package.
    name: str
    kind: Literal["commit", "release"]
    # Either is empty for a package that is not installed.
    last_good: str
    first_bad: str
    # Those between the two, which could not be judged.
    skipped: list[str] = field(default_factory=list)
    subject: str = ""
    author: str = ""
    # The packages that had to move with it, as `name before -> after`.
    moved_along: list[str] = field(default_factory=list)
    # The message, if the test already fails in another way at the first of the skipped ones.
    earlier_failure: str = ""


@dataclass
class Stretch:
    """How far a search has come. Both ends are named as in the list of trials."""

    last_good: str
    first_bad: str
    # How many may still be the culprit, `first_bad` among them.
    candidates: int


@dataclass
class Finding:
    job: str
    status: Literal["found", "range", "unsure", "unfinished", "no culprit"] = "no culprit"
    # One sentence.
    conclusion: str = ""
    # More than one if only together they break the job.
    culprits: list[Culprit] = field(default_factory=list)
    failure: Symptom | None = None
    # The chance that the culprit is the right one.
    confidence: float = 0.0
    # Of the trials of bad candidates: how many failed, and how many there were.
    failure_rate: tuple[int, int] = (0, 0)
    good_run: str = ""
    bad_run: str = ""
    # All that differs between the ends, as `name before -> after`.
    moved: list[str] = field(default_factory=list)
    # The command that shows the failure.
    repeat: str = ""
    # For a dependency: the pin with which the bad end passes, and the command that sets it.
    pin: str = ""
    pin_command: str = ""
    notes: list[str] = field(default_factory=list)
    trials: list[Trial] = field(default_factory=list)
    seconds: float = 0.0
    # If it is unfinished, and had begun to search.
    so_far: Stretch | None = None
    # A signal ended it.
    interrupted: bool = False
