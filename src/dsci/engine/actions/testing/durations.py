"""The recorded test durations that `--shard` splits by.

They come from a committed file, never from a runner's own history: shards that disagreed on the
durations would run some tests twice and others not at all.
"""

from pathlib import Path

from dsci.host.json_files import read_json
from dsci.project.pins import Pins

# By phase, then by test.
Durations = dict[str, dict[str, float]]


def durations_file(pins: Pins, job: str, checkout: Path | None) -> Path:
    return (
        checkout / ".github" / "durations" / f"{job}.json" if checkout else pins.path(f"durations/{job}.json")
    )


def read_durations(pins: Pins, job: str, checkout: Path | None) -> Durations:
    """Read a job's test durations from the checkout, or else from the pins."""
    for path in (durations_file(pins, job, checkout), durations_file(pins, job, None)):
        if path.exists():
            return read_json(path, Durations, "Write it with `dsci durations`.")
    return {}
