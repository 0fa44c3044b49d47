"""The report's wording and order, which the terminal, Markdown and HTML share."""

from collections import Counter

from dsci.model.case import describe_tests
from dsci.model.job import DEEPSPEED
from dsci.model.record import Cause, OpResult, Record
from dsci.report.cautions import cautions
from dsci.report.changes import describe_hardware, describe_revision
from dsci.report.grouping import FailureGroup
from dsci.report.loss_notice import loss_notice
from dsci.report.outline import (
    Block,
    Bullets,
    CommandBlock,
    Output,
    Paragraph,
    Section,
    Table,
    counted,
    duration,
)
from dsci.report.plain import one_line
from dsci.report.summary import Skip, Summary


def headline(summary: Summary) -> str:
    record = summary.record
    qualifiers = [
        "rehearsal" if record.rehearsal else "",
        "selected tests" if record.selected and not record.selected.why_all else "",
        "partial run" if record.partial else "",
        f"shard {record.shard}" if record.shard else "",
    ]
    kind = f" ({', '.join(filter(None, qualifiers))})" if any(qualifiers) else ""
    time = "" if record.status == "running" else f" in {duration(record.seconds)}"
    return one_line(f"{record.status.upper()}: {record.job}{kind}{time}")


def lead(summary: Summary) -> list[Block]:
    """What follows the verdict: lost tests, the counts, the first cause and what to paste."""
    record = summary.record
    blocks: list[Block] = [*loss_notice(summary), Paragraph(_totals(summary))]
    if record.rehearsal:
        blocks.append(Paragraph("This rehearsal ran without the job's hardware, and says nothing about it."))
    blocks += cautions(summary)
    if record.causes:
        blocks += cause_blocks(record.causes[0])
    elif summary.failures:
        blocks += failure_blocks(summary.failures[0], tests=3)
    if summary.repeat_failed:
        blocks.append(CommandBlock("Repeat the failed tests", summary.repeat_failed))
    if summary.repeat_in_order and len(summary.cases) > 1:
        blocks.append(
            CommandBlock("If they pass that way, repeat them in the same order", summary.repeat_in_order)
        )
    if summary.repeat:
        blocks.append(CommandBlock("Repeat the run", summary.repeat))
    return blocks


def sections(summary: Summary, rows: int) -> list[Section]:
    """Everything else, most useful first. Lists are cut to about `rows`."""
    every = [
        Section("Other causes", _other_causes(summary.record, rows)),
        Section("Since the last green run", _since_green(summary, rows)),
        Section("Failures by cause", failures(summary, rows)),
        notes(summary, rows * 3),
        Section("Ops", _ops(summary.record.ops, rows * 5)),
        *(Section(name, [Table(top, body, rows)]) for name, (top, *body) in summary.record.tables.items()),
        Section("Test phases", _phases(summary.record, rows * 5)),
        Section("Excused failures", _reasons([skip for skip in summary.skips if skip.excused], rows)),
        Section("Skipped tests", _skips(summary, rows)),
        Section("Flaky tests", _flaky(summary, rows)),
        Section("Slowest tests", _slowest(summary, rows)),
        Section("Time by step", _steps(summary.record, rows * 5)),
        Section("Compiler cache", _compilations(summary.record, rows // 2)),
        Section("Environment", _environment(summary.record)),
    ]
    return [section for section in every if section.blocks]


def notes(summary: Summary, rows: int) -> Section:
    left_pins = [
        f"{name} left its pin: {revision.pinned[:12]} -> {revision.commit[:12] or revision.version}"
        for name, revision in summary.record.revisions.items()
        if revision.pinned and revision.pinned != revision.commit
    ]
    items = [*left_pins, *summary.record.notes]
    return Section("Notes", [Bullets(items, rows)] if items else [])


def _totals(summary: Summary) -> str:
    record = summary.record
    source = record.revisions.get(DEEPSPEED)
    verified = sum(not op.problems for op in record.ops)
    on_demand = [
        item.cpu_seconds for item in record.compilations if item.on_demand and item.outcome != "cached"
    ]
    sentences = [
        f"Tests: {describe_tests(summary.tests, summary.excused)}." if record.phases else "",
        f"The failures have {counted(len(summary.failures), 'cause')}."
        if summary.tests.failed > 1 and summary.failures
        else "",
        f"Tests compiled {counted(len(on_demand), 'file')} on demand, in {duration(sum(on_demand))} of CPU."
        if on_demand
        else "",
        f"Ops: {verified} of {len(record.ops)} verified." if record.ops else "",
        f"DeepSpeed {describe_revision(source)}, stack {record.stack}."
        if source
        else f"Stack {record.stack}.",
    ]
    return " ".join(filter(None, sentences))


def _place(file: str, line: int) -> str:
    return f"{file}:{line}" if file and line else file


def cause_blocks(cause: Cause) -> list[Block]:
    first, _, rest = cause.message.strip().partition("\n")
    where = [_place(cause.file, cause.line), f"step {cause.step}" if cause.step else ""]
    blocks: list[Block] = [Paragraph(first, strong=True)]
    if any(where):
        blocks.append(Paragraph(f"In {', '.join(filter(None, where))}"))
    if detail := f"{rest}\n{cause.detail}".strip("\n"):
        blocks.append(Output(detail))
    return blocks + [Paragraph(line) for line in cause.cure.splitlines()[:10] if line.strip()]


def failure_blocks(group: FailureGroup, tests: int) -> list[Block]:
    place = f", first at {_place(group.file, group.line)}" if group.file else ""
    tries = group.second_tries
    names = [f"{test} ({tries[test]})" if test in tries else test for test in group.tests]
    blocks: list[Block] = [
        Paragraph(group.message, strong=True),
        Paragraph(f"{counted(len(group.tests), 'test')}{place}:"),
        Bullets(names, tests),
    ]
    if "\n" in group.detail:
        blocks.append(Output(group.detail))
    return blocks


def _other_causes(record: Record, rows: int) -> list[Block]:
    blocks = [block for cause in record.causes[1 : rows + 1] for block in cause_blocks(cause)]
    if len(record.causes) > rows + 1:
        blocks.append(Paragraph(f"and {len(record.causes) - rows - 1:,} more"))
    return blocks


def failures(summary: Summary, rows: int) -> list[Block]:
    groups = summary.failures
    # The lead has already told the first one, unless something else failed too.
    untold = groups if summary.record.causes else groups[1:]
    if not untold:
        return []
    blocks: list[Block] = [
        Table(("Tests", "Cause"), [(f"{len(group.tests):,}", group.message) for group in groups], rows),
    ]
    return blocks + [block for group in untold[: rows // 3] for block in failure_blocks(group, tests=3)]


def _since_green(summary: Summary, rows: int) -> list[Block]:
    since = summary.since_green
    blocks: list[Block] = []
    lists = {"Fixed since they last ran": summary.fixed}
    if since is None:
        blocks.append(Paragraph("There is no earlier green run of this kind to compare with."))
    else:
        blocks.append(Paragraph(f"Compared with {since.id}."))
        changes = [
            (change.kind, change.name, change.before or "(none)", change.after or "(none)")
            for change in since.changes
        ]
        blocks.append(
            Table(("Changed", "Name", "Then", "Now"), changes, rows * 5)
            if changes
            else Paragraph("No recorded commit, edit, package, tool, driver or hardware changed.")
        )
        lists = {
            "New failures": since.new_failures,
            "Still failing": since.still_failing,
            **lists,
            "Passed then, skipped now": since.now_skipped,
            "Skipped then, passing now": since.no_longer_skipped,
            "Passed then, not run now": since.gone,
        }
    for title, tests in lists.items():
        if tests:
            blocks += [Paragraph(f"{title}: {len(tests):,}", strong=True), Bullets(tests, min(rows // 2, 8))]
    return blocks


def _ops(ops: list[OpResult], rows: int) -> list[Block]:
    table = [
        (
            op.name,
            "failed" if op.problems else "verified",
            " ".join(op.architectures) or "-",
            " ".join(op.dropped) or "-",
            "; ".join(op.problems) or op.numeric,
        )
        for op in sorted(ops, key=lambda op: (not op.problems, op.name))
    ]
    return [Table(("Op", "Result", "Architectures", "Dropped", "Check"), table, rows)] if ops else []


def _phases(record: Record, rows: int) -> list[Block]:
    table = [
        (
            phase.name,
            phase.status,
            str(phase.workers or "-"),
            "-" if phase.seed is None else str(phase.seed),
            describe_tests(phase.tests, phase.excused),
        )
        for phase in record.phases
    ]
    return [Table(("Phase", "Result", "Workers", "Seed", "Tests"), table, rows)] if table else []


def _skips(summary: Summary, rows: int) -> list[Block]:
    blocks: list[Block] = []
    if for_devices := sum(phase.skipped_for_devices for phase in summary.record.phases):
        blocks.append(Paragraph(f"{counted(for_devices, 'test')} needed more devices than this machine has."))
    return blocks + _reasons([skip for skip in summary.skips if not skip.excused], rows)


def _reasons(skips: list[Skip], rows: int) -> list[Block]:
    table = [(f"{skip.tests:,}", skip.reason) for skip in skips]
    return [Table(("Tests", "Reason"), table, rows)] if table else []


def _flaky(summary: Summary, rows: int) -> list[Block]:
    table = [(case.id, case.flaky) for case in summary.flaky]
    return [Table(("Passed on the second try", "First failure"), table, rows)] if table else []


def _slowest(summary: Summary, rows: int) -> list[Block]:
    table = [(duration(case.seconds), case.id) for case in summary.slowest[: rows // 2]]
    return [Table(("Time", "Test"), table, rows)] if table else []


def _steps(record: Record, rows: int) -> list[Block]:
    table = [(step.name, step.status, duration(step.seconds), step.log) for step in record.steps]
    return [Table(("Step", "Result", "Time", "Log"), table, rows)] if table else []


def _compilations(record: Record, rows: int) -> list[Block]:
    if not record.compilations:
        return []
    outcomes = Counter(compilation.outcome for compilation in record.compilations)
    total = len(record.compilations)
    cpu = duration(sum(compilation.cpu_seconds for compilation in record.compilations))
    blocks: list[Block] = [
        Paragraph(
            f"{outcomes['cached']} of {counted(total, 'compilation')} came from the cache "
            f"({outcomes['cached'] * 100 // total}%); {outcomes['compiled']} compiled, "
            f"{outcomes['failed']} failed. CPU time: {cpu}."
        )
    ]
    misses = sorted(
        (one for one in record.compilations if one.outcome != "cached"), key=lambda one: -one.seconds
    )
    table = [(duration(one.seconds), f"{one.peak_mib:,} MiB", one.outcome, one.source) for one in misses]
    return (
        [*blocks, Table(("Time", "Memory", "Result", "Slowest sources"), table[:rows], rows)]
        if table
        else blocks
    )


def _environment(record: Record) -> list[Block]:
    table = [
        ("run", record.id),
        *((name, describe_revision(revision)) for name, revision in record.revisions.items()),
        *record.toolchain.items(),
        *describe_hardware(record.hardware).items(),
        *((kind, file) for kind, file in (("wheel", record.wheel), ("sdist", record.sdist)) if file),
    ]
    return [Table(("Name", "Value"), table, len(table))]
