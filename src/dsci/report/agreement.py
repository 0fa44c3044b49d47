"""What the shards of one run must have in common."""

import shlex
from collections.abc import Iterator

from dsci.model.job import DEEPSPEED
from dsci.model.record import Record, Revision, identity_of
from dsci.report.invocation import comparable_options, portable_pytest_arguments

# Every option that is in neither list must agree, so a new one is safe from the start.
_RUNNERS_OWN = frozenset(
    {
        "--shard",
        "--seed",
        "--wheelhouse",
        "--offline",
        "--timeout",
        "--no-preload",
        "--accept-loss",
        "--verbose",
    }
)
_COMPARED_BY_EFFECT = frozenset(
    {"--source", "--ref", "--latest", "--python", "--stack", "--accelerator", "--phase"}
    | {"--ranks", "--install-only"}
)
_MOST_PACKAGES = 5


def disagreements(records: list[Record]) -> Iterator[str]:
    values: dict[str, set[str]] = {}
    for subject, value in (*_facts(records), *_options(records), *_companions(records)):
        # A shard that stopped early has no value, and has failed already.
        if value:
            values.setdefault(subject, set()).add(value)
    for subject, seen in values.items():
        if len(seen) > 1:
            yield f"The shards disagree on {subject}: {' or '.join(sorted(seen))}."
    if packages := list(_differing_packages(records)):
        more = f"; and {len(packages) - _MOST_PACKAGES} more" if len(packages) > _MOST_PACKAGES else ""
        yield f"The shards disagree on packages: {'; '.join(packages[:_MOST_PACKAGES])}{more}."


def _facts(records: list[Record]) -> Iterator[tuple[str, str]]:
    for record in records:
        source = record.revisions.get(DEEPSPEED, Revision(""))
        yield "the commit", source.commit[:12] or source.version
        yield "the content of the source", source.content
        yield "the ops and architectures", record.op_split
        yield "--install-only", "with" if record.install_only else "without"
        # Of its other parts, the source and the pins are compared by their content.
        identity = identity_of(record)
        yield "the stack", f"{identity.stack} rehearsal" if identity.rehearsal else identity.stack
        yield "Python", identity.python
        yield "--ranks", str(identity.ranks or "without")
        yield "the job's definition", record.definition
        yield "the pytest arguments", shlex.join(portable_pytest_arguments(record)) or "none"
        for phase in record.phases:
            yield f"how to split phase {phase.name}", phase.split


def _options(records: list[Record]) -> Iterator[tuple[str, str]]:
    every = [comparable_options(record.options) for record in records]
    for name in sorted({name for options in every for name in options} - _RUNNERS_OWN - _COMPARED_BY_EFFECT):
        for options in every:
            yield name, (",".join(options[name]) or "with") if name in options else "without"


def _companions(records: list[Record]) -> Iterator[tuple[str, str]]:
    for name in sorted({name for record in records for name in record.revisions} - {DEEPSPEED}):
        for record in records:
            if name in record.revisions:
                yield f"the commit of {name}", record.revisions[name].commit[:12]
            elif _is_installed(record):
                yield f"the commit of {name}", "none from git"


def _differing_packages(records: list[Record]) -> Iterator[str]:
    installed = [record for record in records if _is_installed(record) and record.packages]
    # A lock has some packages for one kind of processor only.
    one_kind = len({_kind_of_processor(record) for record in installed}) == 1
    for name in sorted({name for record in installed for name in record.packages}):
        versions = {
            record.packages.get(name, "absent") for record in installed if one_kind or name in record.packages
        }
        if len(versions) > 1:
            yield f"{name} {' or '.join(sorted(versions))}"


def _kind_of_processor(record: Record) -> str:
    """The system is described as in `Linux-6.8.0-generic-x86_64-with-glibc2.39`."""
    return record.hardware.system.partition("-with-")[0].rpartition("-")[2]


def _is_installed(record: Record) -> bool:
    return record.status == "passed" or bool(record.phases or record.ops)
