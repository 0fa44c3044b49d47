"""What replacing a workflow's file would change for the people who rely on it."""

import itertools
import re
from collections.abc import Iterator
from typing import Any

import yaml

# A fact is its kind, such as "trigger", and its text.
Fact = tuple[str, str]

_KINDS = ("trigger", "input", "runner", "image", "check", "secret", "environment")
_MATRIX_VALUE = re.compile(r"\$\{\{\s*matrix\.([\w-]+)\s*\}\}")
# Every workflow has the first, and the second is optional.
_OWN_SECRETS = ("GITHUB_TOKEN", "DSCI_REMOTE_CACHE")


def differences(old: str, new: str) -> list[str]:
    """A line for each fact that is lost, and then for each that is added."""
    try:
        before = set(_facts(old))
    except (yaml.YAMLError, AttributeError, TypeError, KeyError):
        return ["It cannot be read as a workflow, so all that it does may be lost."]
    after = set(_facts(new))
    lost = {fact for fact in before - after if not _is_covered(fact, after)}
    return [
        f"{verb} {kind}: {text}"
        for verb, facts in (("loses", lost), ("adds", after - before))
        for kind, text in sorted(facts, key=lambda fact: (_KINDS.index(fact[0]), fact[1]))
    ]


def losses(lines: list[str]) -> list[str]:
    return [line for line in lines if not line.startswith(("adds ", "raises ", "pins "))]


def _is_covered(fact: Fact, after: set[Fact]) -> bool:
    """An event without a filter covers all branches and paths, but only the usual types."""
    kind, text = fact
    return kind == "trigger" and "types " not in text and (kind, text.split()[0]) in after


def _facts(text: str) -> Iterator[Fact]:
    # With this loader every scalar stays text, the key `on` and the version 3.10 included.
    workflow = yaml.load(text, yaml.BaseLoader)
    events = workflow["on"]
    for event in _as_list(events):
        settings = (events[event] if isinstance(events, dict) else None) or {}
        yield from (("trigger", text) for text in _triggers(event, settings))
        if event == "workflow_dispatch":
            yield from (("input", text) for text in _inputs(settings.get("inputs") or {}))
    for key, job in workflow["jobs"].items():
        yield from _job_facts(key, job)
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


def _inputs(fields: dict[str, Any]) -> Iterator[str]:
    for name, field in fields.items():
        field = field or {}
        default = f", by default {field['default']}" if field.get("default") else ""
        yield f"{name}, a {field.get('type', 'string')}{default}"
        yield from (f"{name} = {option}" for option in field.get("options", ()))


def _job_facts(key: str, job: dict[str, Any]) -> Iterator[Fact]:
    name, container = job.get("name", key), job.get("container")
    image = container["image"] if isinstance(container, dict) else container
    if environment := job.get("environment"):
        yield "environment", environment["name"] if isinstance(environment, dict) else environment
    for leg in _legs(job.get("strategy", {}).get("matrix")):
        # GitHub tells the legs apart itself, unless the name does.
        values = f" ({', '.join(map(str, leg.values()))})" if leg and not _MATRIX_VALUE.search(name) else ""
        yield "check", _filled(name, leg) + values
        if "runs-on" in job:
            yield "runner", _filled(", ".join(sorted(_as_list(job["runs-on"]))), leg)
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
