"""`--record-use`: having a phase's processes note what they use, and keeping that as a map."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

from dsci.engine.actions.selection.notes import map_from_notes, start_up_notes
from dsci.engine.actions.selection.origin import machine_kind, origin_of
from dsci.engine.actions.selection.probing import (
    notes_of_snapshot,
    notes_of_tests,
    recorder_installed,
    recorder_variables,
    take_snapshot,
)
from dsci.engine.actions.selection.stored import IN_RUN_FOLDER, store
from dsci.engine.actions.selection.use_map import MappedTest, StartUp, UseMap, merge, read_map, write_map
from dsci.engine.actions.testing.chosen import targets_of
from dsci.engine.actions.testing.plugin import PhasePlugin
from dsci.engine.prepare.prepared import Prepared
from dsci.host.files import digest
from dsci.model.case import Case
from dsci.model.job import DEEPSPEED, Phase
from dsci.model.record import PhaseResult


class Recording(PhasePlugin):
    def __init__(self) -> None:
        # Phases that differ only in their markers share one. Each has the notes of the process that took it.
        self._start_ups: dict[str, tuple[StartUp, set[bytes]]] = {}

    def attach(self, prepared: Prepared, phase: Phase) -> tuple[Prepared, Phase]:
        shell = prepared.shell.with_variables(recorder_variables(prepared, notes_of_tests(prepared.plan)))
        arguments = (*phase.arguments, "-p", "dsci_payload.recording.use_plugin")
        return replace(prepared, shell=shell), replace(phase, arguments=arguments)

    @contextmanager
    def around(self, prepared: Prepared, result: PhaseResult, cases: Mapping[str, Case]) -> Iterator[None]:
        plan, tree = prepared.plan, prepared.trees[DEEPSPEED]
        key = self._take_snapshot(prepared, next(phase for phase in plan.phases if phase.name == result.name))
        with recorder_installed(prepared, notes_of_tests(plan)):
            yield
        tests = [
            MappedTest(
                result.name,
                case.id,
                os.path.relpath(case.file, tree.root),
                "failed" if case.flaky else case.outcome,
                round(case.seconds, 2),
                key,
            )
            for case in cases.values()
            if not case.is_file or case.outcome == "failed"
        ]
        compared = self._start_ups[key][1] if key else set()
        use = map_from_notes(notes_of_tests(plan), tree, origin_of(plan, tree), tests, compared)
        use.start_ups = {key: self._start_ups[key][0]} if key else {}
        use.machines = [machine_kind(plan, prepared.hardware)]
        _keep(prepared, use)

    def _take_snapshot(self, prepared: Prepared, phase: Phase) -> str:
        """Gives its key, or nothing if there is none."""
        # Only tests of the tree have probes, which show what they ask of the start-up.
        if phase.project != DEEPSPEED or phase.added_tests:
            return ""
        found = targets_of(prepared.plan, phase)
        key = digest(phase.folder, phase.arguments, found.targets, found.ignores)
        if key not in self._start_ups:
            if not (snapshot := take_snapshot(prepared, phase, found.targets, found.ignores)):
                prepared.shell.log.note(
                    f"There is no snapshot of {phase.name}'s imports, so an edit of code that runs on import "
                    "will choose all its tests. The log says why."
                )
                return ""
            start_up = StartUp(phase.name, found.targets, found.ignores, snapshot)
            self._start_ups[key] = start_up, start_up_notes(notes_of_snapshot(prepared.plan))
        return key


def _keep(prepared: Prepared, of_phase: UseMap) -> None:
    plan, log = prepared.plan, prepared.shell.log
    file = log.folder / IN_RUN_FOLDER
    use = merge([read_map(file), of_phase]) if file.exists() else of_phase
    write_map(file, use)
    stored = store(plan.home, use, spare_larger=plan.is_narrowed)
    log.say(f"Noted what {len(of_phase.tests):,} tests use. The stored map has {len(stored.tests):,}.")
    if stored.origin != use.origin:
        log.note("--changed keeps its much larger map. `dsci use-map` gives it this run's instead.")
    elif edited := use.origin.edited:
        log.note(
            f"The map was recorded with uncommitted edits, so --changed will always count {edited[0]}"
            f"{' and others' if edited[1:] else ''} as changed. Commit first for a sharper one."
        )
