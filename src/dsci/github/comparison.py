"""What replacing a workflow's file would change for the people who rely on it."""

import itertools
import re
from collections.abc import Iterator
from typing import Any

import yaml

# A fact is its kind, such as "trigger", and its text.
Fact = tuple[str, str]

# What reading a hand-written workflow may raise.
MALFORMED = (yaml.YAMLError, AttributeError, TypeError, KeyError)

_HARMLESS = ("adds ", "changes ", "raises ", "pins ", "replaces ")
_KINDS = ("trigger", "input", "runner", "image", "check", "secret", "environment", "permission")
_MATRIX_VALUE = re.compile(r"\$\{\{\s*matrix\.([\w-]+)\s*\}\}")
# Every workflow has the first, and the second is optional.
_OWN_SECRETS = ("GITHUB_TOKEN", "DSCI_REMOTE_CACHE")


def differences(old: str, new: str) -> list[str]:
    """A line for each fact that is lost, then for each that is added, and for each default that changes."""
    try:
        old_workflow = load_workflow(old)
        before, old_defaults = set(_facts(old_workflow)), _defaults(old_workflow)
    except MALFORMED:
        return ["It cannot be read as a workflow, so all that it does may be lost."]
    new_workflow = load_workflow(new)
    after = set(_facts(new_workflow))
    callers = tuple(
        f"{job.get('name', key)} / " for key, job in new_workflow["jobs"].items() if "uses" in job
    )
    lost = {fact for fact in before - after if not _is_covered(fact, after, callers)}
    return [
        f"{verb} {kind}: {text}"
        for verb, facts in (("loses", lost), ("adds", after - before))
        for kind, text in sorted(facts, key=lambda fact: (_KINDS.index(fact[0]), fact[1]))
    ] + [
        f"changes default: {name} {old_defaults[name] or '(none)'} -> {default or '(none)'}"
        for name, default in _defaults(new_workflow).items()
        if old_defaults.get(name, default) != default
    ]


def losses(lines: list[str]) -> list[str]:
    return [line for line in lines if not line.startswith(_HARMLESS)]


def load_workflow(text: str) -> Any:
    # With this loader every scalar stays text, the key `on` and the version 3.10 included.
    return yaml.load(text, yaml.BaseLoader)


def check_names(text: str, job_key: str = "") -> set[str]:
    """The checks of one of the workflow's jobs, or of all."""
    try:
        jobs = [item for item in load_workflow(text)["jobs"].items() if job_key in ("", item[0])]
        return {name for key, job in jobs for kind, name in _job_facts(key, job) if kind == "check"}
    except MALFORMED:
        return set()


def _is_covered(fact: Fact, after: set[Fact], callers: tuple[str, ...]) -> bool:
    kind, text = fact
    if kind == "trigger":
        # An event without a filter covers all branches and paths, but only the usual types.
        return "types " not in text and (kind, text.split()[0]) in after
    # The checks of a called workflow start with the name of the job that calls it.
    return kind == "permission" or (kind == "check" and text.startswith(callers))


def _events(workflow: Any) -> dict[str, Any]:
    events = workflow["on"]
    return {event: (events[event] if isinstance(events, dict) else None) or {} for event in _as_list(events)}


def _inputs(workflow: Any) -> dict[str, Any]:
    fields = _events(workflow).get("workflow_dispatch", {}).get("inputs") or {}
    return {name: field or {} for name, field in fields.items()}


def _defaults(workflow: Any) -> dict[str, str]:
    return {name: field.get("default", "") for name, field in _inputs(workflow).items()}


def _facts(workflow: Any) -> Iterator[Fact]:
    for event, settings in _events(workflow).items():
        yield from (("trigger", text) for text in _triggers(event, settings))
    for name, field in _inputs(workflow).items():
        yield "input", f"{name}, a {field.get('type', 'string')}"
        yield from (("input", f"{name} = {option}") for option in field.get("options", ()))
    for key, job in workflow["jobs"].items():
        yield from _job_facts(key, job)
    for part in (workflow, *workflow["jobs"].values()):
        if isinstance(given := part.get("permissions"), dict):
            yield from (("permission", f"{scope}: write") for scope in given if given[scope] == "write")
    secrets = re.findall(r"\bsecrets\.(\w+)", str(workflow))
    yield from (("secret", name) for name in secrets if name not in _OWN_SECRETS)


def _triggers(event: str, settings: Any) -> Iterator[str]:
    if event == "schedule":
        yield from (f"schedule {entry['cron']}" for entry in settings)
        return
    filters = {
        key: sorted(_as_list(value)) for key, value in settings.items() if key not in ("inputs", "paths")
    }
    limits = [f"{key} {', '.join(values)}" for key, values in sorted(filters.items()) if values != ["**"]]
    text = f"{event} ({'; '.join(limits)})" if limits else event
    yield from [f"{text} on {path}" for path in _as_list(settings.get("paths"))] or [text]


def _job_facts(key: str, job: dict[str, Any]) -> Iterator[Fact]:
    name, container = job.get("name", key), job.get("container")
    image = container["image"] if isinstance(container, dict) else container
    runner = job.get("runs-on")
    labels = _as_list(runner.get("labels") or runner["group"] if isinstance(runner, dict) else runner)
    if environment := job.get("environment"):
        yield "environment", environment["name"] if isinstance(environment, dict) else environment
    for leg in _legs(job.get("strategy", {}).get("matrix")):
        # GitHub tells the legs apart itself, unless the name does.
        values = f" ({', '.join(map(str, leg.values()))})" if leg and not _MATRIX_VALUE.search(name) else ""
        yield "check", _filled(name, leg) + values
        if labels:
            yield "runner", _filled(", ".join(sorted(labels)), leg)
        if image:
            yield "image", _filled(image, leg)


def _legs(matrix: Any) -> list[dict[str, Any]]:
    if not isinstance(matrix, dict):
        return [{}]
    axes = {name: _as_list(values) for name, values in matrix.items() if name not in ("include", "exclude")}
    product = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
    legs = [leg for leg in product if leg and leg not in _as_list(matrix.get("exclude"))]
    return [*legs, *_as_list(matrix.get("include"))] or [{}]


def _filled(text: str, leg: dict[str, Any]) -> str:
    return _MATRIX_VALUE.sub(lambda found: str(leg.get(found[1], found[0])), text)


def _as_list(value: Any) -> list[Any]:
    if not value:
        return []
    return [value] if isinstance(value, str) else list(value)
