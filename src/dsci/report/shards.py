"""Merging the shards of one run."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

from dsci.model.record import Cause, Record, Status
from dsci.report.agreement import disagreements
from dsci.report.history import Past
from dsci.report.loss import merge_expected
from dsci.report.results import Results

INCOMPLETE = "The run is incomplete"
_WORST_FIRST: tuple[Status, ...] = ("failed", "cancelled", "running", "passed")
_CURE = "Put exactly one run of each shard, all of one source and with the same options, in the folder."


def merge_shards(folder: Path, shards: list[Results]) -> Results:
    shards = sorted(shards, key=lambda shard: _position(shard.record))
    records = [shard.record for shard in shards]
    problems = [Cause(message, _CURE) for message in _problems(records)]
    options = replace(records[0].options, shard=None)
    record = replace(
        records[0],
        status="failed" if problems else min((one.status for one in records), key=_WORST_FIRST.index),
        shard="",
        started=min(one.started for one in records),
        seconds=max(one.seconds for one in records),
        partial=any(one.partial for one in records),
        accepts_loss=all(one.accepts_loss for one in records),
        repeat=records[0].command_with(options),
        options=options,
        causes=[
            *problems,
            *(replace(cause, step=_label(one, cause.step)) for one in records for cause in one.causes),
        ],
        notes=[
            f"Merged from shards {', '.join(one.shard for one in records)}.",
            *dict.fromkeys(note for one in records for note in one.notes),
        ],
        steps=[replace(step, name=_label(one, step.name)) for one in records for step in one.steps],
        compilations=[compilation for one in records for compilation in one.compilations],
        # Where shards disagree about an op, the one with problems comes last and wins.
        ops=list(
            {
                op.name: op
                for op in sorted((op for one in records for op in one.ops), key=lambda op: bool(op.problems))
            }.values()
        ),
        phases=[phase for one in records for phase in one.phases],
    )
    merged = Results(folder, record)
    for shard in shards:
        merged.cases += shard.cases
        merged.failures.absorb(shard.failures)
    return merged


def merge_pasts(shards: list[Results], pasts: list[Past]) -> Past:
    """Shards turn green one by one; the oldest of their green runs shows every change since."""
    failing = sorted({test for past in pasts for test in past.failing})
    greens = [past.green for past in pasts if past.green]
    expected = merge_expected([(shard, past.expected) for shard, past in zip(shards, pasts, strict=True)])
    if not greens:
        return Past(failing=failing, expected=expected)
    passed = {test for green in greens for test in green.passed}
    skipped = {test for green in greens for test in green.skipped} - passed
    oldest = min(greens, key=lambda green: green.id)
    green = replace(oldest, passed=sorted(passed), skipped=sorted(skipped))
    return Past(green=green, failing=failing, expected=expected)


def _label(record: Record, step: str) -> str:
    return f"{step} (shard {record.shard})" if step else f"shard {record.shard}"


def _position(record: Record) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,4})/(\d{1,4})", record.shard)
    return (int(found[1]), int(found[2])) if found else (0, 0)


def _problems(records: list[Record]) -> list[str]:
    positions = Counter(_position(record) for record in records)
    totals = sorted({total for _, total in positions})
    problems = [
        f"{record.shard!r} is not a shard."
        for record in records
        if not 1 <= _position(record)[0] <= _position(record)[1]
    ]
    if len(totals) > 1:
        problems.append(f"The shards disagree on how many there are: {' or '.join(map(str, totals))}.")
    elif missing := [str(i) for i in range(1, totals[0] + 1) if (i, totals[0]) not in positions]:
        which = f"shards {', '.join(missing)} are" if missing[1:] else f"shard {missing[0]} is"
        problems.append(f"{INCOMPLETE}: {which} missing, of {totals[0]}.")
    problems += [f"Shard {i}/{n} is there {times} times." for (i, n), times in positions.items() if times > 1]

    problems += disagreements(records)

    phases = {phase.name for record in records for phase in record.phases}
    for record in records:
        if record.status == "passed" and (left_out := phases - {phase.name for phase in record.phases}):
            problems.append(f"Shard {record.shard} did not run phase {', '.join(sorted(left_out))}.")
    for name in sorted(phases):
        shares = [phase for record in records for phase in record.phases if phase.name == name]
        # One shard may rightly get none of a phase's tests, so only the whole can show this.
        idle = all(phase.status == "passed" and not phase.tests.passed for phase in shares)
        typed = bool(records[0].pytest_arguments)
        may_be_idle = any(phase.may_only_skip and phase.tests.skipped for phase in shares)
        if (
            idle
            and not may_be_idle
            and not any(typed if phase.narrowed is None else phase.narrowed for phase in shares)
        ):
            problems.append(f"No test of phase {name} passed in any shard.")
    # The user's choice may leave a phase nothing, but not the whole run.
    every = [phase for record in records for phase in record.phases]
    idle = all(phase.status == "passed" and not (phase.tests.passed or phase.left_out) for phase in every)
    if every and idle and not problems:
        problems.append("No test passed in any shard: the options select none that ran.")
    return problems
