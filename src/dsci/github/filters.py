"""Whether changed files start a job. `check_paths` and `affected` both answer from here."""

from collections.abc import Sequence
from dataclasses import dataclass

from dsci.github.patterns import matches
from dsci.model.workflow import OWN_PATHS, PathsGate, Workflow


@dataclass(frozen=True)
class GateVerdict:
    run: bool
    reason: str


def on_pull_request(workflow: Workflow, files: Sequence[str]) -> GateVerdict:
    trigger = workflow.triggers.pull_request
    if trigger is None:
        return GateVerdict(False, "pull requests do not start it")
    verdict = by_paths(trigger.all_paths, trigger.paths_ignore, files)
    gate = workflow.gate
    if verdict.run and isinstance(gate, PathsGate):
        return _gate((*gate.ignore, *gate.ignore_on_pull_requests), files)
    return verdict


def in_merge_queue(workflow: Workflow, files: Sequence[str]) -> GateVerdict:
    if isinstance(workflow.gate, PathsGate):
        return _gate(workflow.gate.ignore, files)
    return GateVerdict(True, "path filters do not apply to the merge queue")


def _gate(ignore: tuple[str, ...], files: Sequence[str]) -> GateVerdict:
    # GitHub's own filters skip an empty diff. To a gate it more likely means a wrong comparison.
    if not files:
        return GateVerdict(True, "no file changed, which the gate takes as doubt")
    return by_paths((), ignore, files)


def by_paths(paths: Sequence[str], paths_ignore: Sequence[str], files: Sequence[str]) -> GateVerdict:
    if paths:
        relevant = [file for file in files if matches(paths, file)]
        otherwise = f"nothing changed in {', '.join(path for path in paths if path not in OWN_PATHS)}"
    elif paths_ignore:
        relevant = [file for file in files if not matches(paths_ignore, file)]
        otherwise = f"nothing changed outside {', '.join(paths_ignore)}"
    else:
        return GateVerdict(True, "every pull request starts it")
    if not relevant:
        return GateVerdict(False, otherwise)
    others = f" and {len(relevant) - 1} more" if len(relevant) > 1 else ""
    return GateVerdict(True, f"{relevant[0]!r}{others} changed")
