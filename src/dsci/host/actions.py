"""What GitHub Actions tells a step, and how the step answers."""

import os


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
