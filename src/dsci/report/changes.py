"""What differs between a run and the last green one."""

from collections import Counter
from dataclasses import dataclass, field

from dsci.accelerators.table import WITH_DEVICES
from dsci.model.job import DEEPSPEED
from dsci.model.record import Device, Hardware, Record, Revision
from dsci.report.history import GreenRun, Past
from dsci.report.results import Results


@dataclass
class Change:
    """`before` is empty for something new, and `after` for something gone."""

    kind: str
    name: str
    before: str
    after: str


@dataclass
class SinceGreen:
    id: str
    started: str
    changes: list[Change] = field(default_factory=list)
    new_failures: list[str] = field(default_factory=list)
    # These had already failed in a run between the green one and this one.
    still_failing: list[str] = field(default_factory=list)
    now_skipped: list[str] = field(default_factory=list)
    no_longer_skipped: list[str] = field(default_factory=list)
    # Passed then, and were not collected now.
    gone: list[str] = field(default_factory=list)


def since_green(results: Results, past: Past) -> SinceGreen | None:
    green, record = past.green, results.record
    if green is None:
        return None
    passed, skipped, failing = set(green.passed), set(green.skipped), set(past.failing)
    outcomes = _outcomes(results)
    since = SinceGreen(green.id, green.started, _changes(green, record))
    for test, outcome in outcomes.items():
        if outcome == "failed":
            (since.still_failing if test in failing else since.new_failures).append(test)
        elif outcome == "skipped" and test in passed:
            since.now_skipped.append(test)
        elif outcome == "passed" and test in skipped:
            since.no_longer_skipped.append(test)
    # Only a run that got through all its tests shows which are gone.
    if record.status in ("passed", "failed") and not (record.partial or record.shard or record.causes):
        since.gone = [test for test in green.passed if test not in outcomes]
    return since


def fixed_tests(results: Results, past: Past) -> list[str]:
    """Tests that failed when they last ran, and pass now."""
    outcomes = _outcomes(results) if past.failing else {}
    return [test for test in past.failing if outcomes.get(test) == "passed"]


def describe_revision(revision: Revision) -> str:
    edited = "with uncommitted changes" if revision.uncommitted_changes else ""
    return " ".join(filter(None, (revision.version, revision.commit[:12], edited))) or revision.origin


def describe_hardware(hardware: Hardware) -> dict[str, str]:
    described = {
        "system": hardware.system,
        "CPU": hardware.cpu,
        "cores": str(hardware.cores or ""),
        # Two runners of one type differ by a few MiB.
        "memory": f"{hardware.memory_mib / 1024:.0f} GiB" if hardware.memory_mib else "",
        **{kind.title: _describe_devices(kind.devices(hardware)) for kind in WITH_DEVICES},
        "driver": hardware.driver,
    }
    return {name: value for name, value in described.items() if value}


def _describe_devices(devices: list[Device]) -> str:
    kinds = Counter(
        f"{device.name} ({device.capability})" if device.capability else device.name for device in devices
    )
    return ", ".join(f"{number} x {kind}" for kind, number in kinds.items())


def _outcomes(results: Results) -> dict[str, str]:
    """A test may run in two phases: a failure outweighs a pass, and a pass outweighs a skip."""
    outcomes: dict[str, str] = {}
    for case in results.cases:
        if case.outcome == "failed" or outcomes.get(case.id, "skipped") == "skipped":
            outcomes[case.id] = case.outcome
    return outcomes


def _changes(green: GreenRun, record: Record) -> list[Change]:
    changes = []
    for (kind, before), after in zip(_facts(green).items(), _facts(record).values(), strict=True):
        # Versions that moved come before what was added or removed.
        names = sorted(before.keys() & after.keys()) + sorted(before.keys() ^ after.keys())
        for name in names:
            is_known = kind == "uncommitted edit" and DEEPSPEED in record.revisions
            if name not in after and not is_known and (not after or _was_not_reached(record, kind, name)):
                continue
            if before.get(name) != after.get(name):
                changes.append(Change(kind, name, before.get(name, ""), after.get(name, "")))
    return changes


def _was_not_reached(record: Record, kind: str, name: str) -> bool:
    """A run that stopped early never learned some facts, which is not the same as losing them."""
    if kind == "hardware" or (not record.partial and (record.status == "passed" or record.phases)):
        return False
    # Packages are listed all at once, apart from those that a later step builds from source.
    return kind != "package" or any(project in name for project in record.revisions)


def _facts(run: GreenRun | Record) -> dict[str, dict[str, str]]:
    return {
        "source": {name: describe_revision(revision) for name, revision in run.revisions.items()},
        "uncommitted edit": run.revisions[DEEPSPEED].edits if DEEPSPEED in run.revisions else {},
        "toolchain": run.toolchain,
        "hardware": describe_hardware(run.hardware),
        "package": run.packages,
    }
