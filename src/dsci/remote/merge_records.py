"""Making one record of the run that was typed and of those that it started remotely."""

from dataclasses import dataclass, replace
from pathlib import Path

from dsci.engine.prepare.machine import CheckMachine
from dsci.model.record import Cause, PhaseResult, Record, StepResult
from dsci.report.results import Results
from dsci.report.shards import INCOMPLETE, merge_shards
from dsci.store.runs import RECORD, load_record


@dataclass(frozen=True)
class RunPart:
    """One remote `dsci run`."""

    folder: Path
    shard: tuple[int, int] | None = None

    def record(self) -> Record | None:
        """None until that run has begun. A lone part writes over the record of the run that started it."""
        if not (self.folder / RECORD).is_file():
            return None
        record = load_record(self.folder)
        return record if record.steps and record.steps[0].name == CheckMachine.name else None

    def has_ended(self) -> bool:
        record = self.record()
        return bool(record and record.status in ("passed", "failed"))


def parts_of(folder: Path, shards: int) -> list[RunPart]:
    if shards < 2:
        return [RunPart(folder)]
    return [RunPart(folder / f"shard-{index}", (index, shards)) for index in range(1, shards + 1)]


def merge_records(own: Record, folder: Path, parts: list[RunPart]) -> Record:
    """`own` has ended. It has the steps that led to the parts, and whatever cut them short."""
    begun = [(part, _ended(record)) for part in parts if (record := part.record())]
    if not begun:
        return replace(own, status="failed") if own.status == "passed" else own
    if parts[0].shard:
        shards = [Results(part.folder, _seen_from_above(record, part.folder.name)) for part, record in begun]
        theirs = merge_shards(folder, shards).record
    else:
        theirs = begun[0][1]
    # The last step only waited for theirs, and would hide them in a timeline.
    *before, waiting = own.steps
    delay = max(waiting.started, own.seconds - theirs.seconds)
    waiting = replace(waiting, seconds=round(delay - waiting.started, 3))
    return replace(
        theirs,
        id=own.id,
        status=theirs.status if own.status == "passed" else own.status,
        started=own.started,
        seconds=own.seconds,
        repeat=own.repeat,
        options=own.options,
        causes=[*own.causes, *_without_echo(own, theirs.causes)],
        notes=[*own.notes, *theirs.notes],
        toolchain={**own.toolchain, **theirs.toolchain},
        steps=[*before, waiting, *(_later(step, delay) for step in theirs.steps)],
        compilations=[replace(one, started=round(one.started + delay, 3)) for one in theirs.compilations],
    )


def _ended(record: Record) -> Record:
    """A run that was killed still says `running`, because the run that started it holds the folder."""
    items: list[Record | StepResult | PhaseResult] = [record, *record.steps, *record.phases]
    for item in items:
        if item.status == "running":
            item.status = "cancelled"
    return record


def _seen_from_above(record: Record, subfolder: str) -> Record:
    def moved(path: str) -> str:
        return f"{subfolder}/{path}" if path else ""

    return replace(
        record,
        steps=[replace(step, log=moved(step.log)) for step in record.steps],
        phases=[replace(phase, junit=moved(phase.junit)) for phase in record.phases],
        wheel=moved(record.wheel),
        sdist=moved(record.sdist),
    )


def _later(step: StepResult, delay: float) -> StepResult:
    return replace(step, started=round(step.started + delay, 3))


def _without_echo(own: Record, causes: list[Cause]) -> list[Cause]:
    """What cut a part short also explains its cancellation, and why its shard is missing."""
    echoes = ("The run was cancelled by", INCOMPLETE)
    return [cause for cause in causes if not (own.causes and cause.message.startswith(echoes))]
