"""The event that started a workflow."""

import os
from pathlib import Path

import msgspec

from dsci.host.json_files import UnreadableJson, read_json
from dsci.model.errors import Failure


class Commit(msgspec.Struct):
    sha: str
    # The branch that it is the head of.
    ref: str = ""


class PullRequest(msgspec.Struct):
    base: Commit
    head: Commit


class MergeGroup(msgspec.Struct):
    base_sha: str
    head_sha: str
    head_ref: str = ""


class Event(msgspec.Struct):
    pull_request: PullRequest | None = None
    merge_group: MergeGroup | None = None


def read_event() -> Event:
    try:
        return read_json(Path(os.environ.get("GITHUB_EVENT_PATH", "")), Event)
    except UnreadableJson as error:
        raise Failure(f"Cannot read the event in GITHUB_EVENT_PATH: {error.reason}.") from error
