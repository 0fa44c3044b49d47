"""The recorded test durations that `--shard` splits by.

They come from a committed file, never from a runner's own history: shards that disagreed on the
durations would run some tests twice and others not at all.
"""

from pathlib import Path

import msgspec

from dsci.host.package_data import requirements_folder
from dsci.model.errors import Failure

# By phase, then by test.
Durations = dict[str, dict[str, float]]


def durations_file(job: str, checkout: Path | None) -> Path:
    folder = checkout / ".github" if checkout else requirements_folder()
    return folder / "durations" / f"{job}.json"


def read_durations(job: str, checkout: Path | None) -> Durations:
    """The checkout's own, or else those that come with the pins."""
    for path in (durations_file(job, checkout), durations_file(job, None)):
        if path.exists():
            try:
                return msgspec.json.decode(path.read_text(encoding="utf-8-sig"), type=Durations)
            except ValueError as error:
                raise Failure(f"Cannot read {path}: {error}", "Write it with `invoke durations`.") from error
    return {}
