"""Which checks a checkout's GitHub would start for a pull request with these changed files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml

from dsci.github.filters import GateVerdict, by_paths, on_pull_request
from dsci.github.patterns import matches
from dsci.model.errors import Failure
from dsci.model.job import Job
from dsci.model.workflow import PathFilter, Triggers

UNREADABLE = GateVerdict(True, "its triggers cannot be read")
_EVENTS = ("pull_request", "pull_request_target")
# These activities come with a push. A workflow that only waits for a label, say, does not start.
_ON_A_PUSH = {"opened", "synchronize"}


@dataclass(frozen=True)
class ExpectedCheck:
    # Its job's, or else its workflow's file's.
    name: str
    job: Job | None
    verdict: GateVerdict


def expected_checks(
    jobs: Sequence[Job], checkout: Path, files: Sequence[str], branch: str
) -> list[ExpectedCheck]:
    """One for each of the checkout's workflows. If it has none at all, one for each job."""
    by_file = {checkout / job.workflow.file: job for job in jobs}
    workflows = sorted(
        file for file in (checkout / ".github" / "workflows").glob("*") if file.suffix in (".yml", ".yaml")
    )
    if not workflows:
        return [ExpectedCheck(job.name, job, on_pull_request(job.workflow, files)) for job in jobs]
    checks = []
    for file in workflows:
        job, verdict = by_file.get(file), _by_its_triggers(file, files, branch)
        if job and job.workflow.gate and verdict.run and verdict != UNREADABLE:
            gated = replace(job.workflow, triggers=Triggers(pull_request=PathFilter()))
            verdict = on_pull_request(gated, files)
        checks.append(ExpectedCheck(job.name if job else file.name, job, verdict))
    return checks


def _by_its_triggers(file: Path, files: Sequence[str], branch: str) -> GateVerdict:
    try:
        verdicts = [_by_trigger(settings, files, branch) for settings in _triggers(file)]
    except (yaml.YAMLError, Failure, AttributeError, TypeError, KeyError):
        return UNREADABLE
    return max(verdicts, key=lambda one: one.run, default=GateVerdict(False, "pull requests do not start it"))


def _triggers(file: Path) -> Iterator[dict[str, Any]]:
    # This loader keeps `on` a word. Others read it as true.
    workflow = yaml.load(file.read_bytes(), yaml.BaseLoader)
    # Upstream retires a workflow by deleting its triggers, or by turning all its lines into comments.
    events = (workflow or {}).get("on", {})
    if not isinstance(events, dict):
        events = dict.fromkeys(_listed(events))
    return (events[event] or {} for event in _EVENTS if event in events)


def _by_trigger(settings: dict[str, Any], files: Sequence[str], branch: str) -> GateVerdict:
    types, branches, other_branches, paths, other_paths = (
        _listed(settings.get(key))
        for key in ("types", "branches", "branches-ignore", "paths", "paths-ignore")
    )
    if types and not _ON_A_PUSH & set(types):
        return GateVerdict(False, "a push to a pull request does not start it")
    if branch and ((branches and not matches(branches, branch)) or matches(other_branches, branch)):
        return GateVerdict(False, f"pull requests into {branch} do not start it")
    return by_paths(paths, other_paths, files)


def _listed(value: Any) -> tuple[str, ...]:
    return (value,) if value and isinstance(value, str) else tuple(value or ())
