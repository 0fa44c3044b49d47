"""What GitHub Actions tells a step, and how the step answers."""

import os
from pathlib import Path

import msgspec

from dsci.host.json_files import UnreadableJson, read_json
from dsci.model.errors import Failure


def in_actions() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


def in_ci() -> bool:
    return in_actions() or os.environ.get("CI", "").lower() not in ("", "0", "false")


def event_name() -> str:
    return os.environ.get("GITHUB_EVENT_NAME", "")


def set_output(name: str, value: str) -> None:
    if path := os.environ.get("GITHUB_OUTPUT"):
        with open(path, "a") as outputs:
            print(f"{name}={value}", file=outputs)


def repository_name() -> str:
    return os.environ.get("GITHUB_REPOSITORY", "") if in_actions() else ""


class BranchHead(msgspec.Struct):
    sha: str
    # The branch that it is the head of.
    ref: str = ""


class PullRequest(msgspec.Struct):
    base: BranchHead
    head: BranchHead


class MergeGroup(msgspec.Struct):
    base_sha: str
    head_sha: str
    head_ref: str = ""


class Event(msgspec.Struct):
    pull_request: PullRequest | None = None
    merge_group: MergeGroup | None = None
    # The form of a manual run.
    inputs: dict[str, str | bool | float | None] | None = None


def read_event() -> Event:
    try:
        return read_json(Path(os.environ.get("GITHUB_EVENT_PATH", "")), Event)
    except UnreadableJson as error:
        raise Failure(f"Cannot read the event in GITHUB_EVENT_PATH: {error.reason}.") from error
