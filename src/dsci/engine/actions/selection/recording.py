"""`--record-use`: having a phase's processes note what they use, and keeping that as a map."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from dsci.engine.actions.selection.notes import map_from_notes
from dsci.engine.actions.selection.origin import machine_kind, origin_of
from dsci.engine.actions.selection.stored import IN_RUN_FOLDER, store
from dsci.engine.actions.selection.use_map import MappedTest, merge, read_map, write_map
from dsci.engine.actions.testing.plugin import PhasePlugin
from dsci.engine.core.plan import Plan
from dsci.engine.prepare.prepared import Prepared
from dsci.host.files import empty_folder
from dsci.host.package_data import PAYLOAD
from dsci.model.case import Case
from dsci.model.job import DEEPSPEED, Phase
from dsci.model.record import PhaseResult

_VARIABLE = "DSCI_USE"
# Python runs this line of a .pth file at each start. Left behind by a kill, it does nothing.
_STARTER = (
    f"import os, sys; {_VARIABLE!r} in os.environ and "
    f"(sys.path.append({str(PAYLOAD)!a}), "
    "__import__('dsci_payload.recording.use', fromlist=['start']).start())\n"
)


class Recording(PhasePlugin):
    def attach(self, prepared: Prepared, phase: Phase) -> tuple[Prepared, Phase]:
        plan, workspace = prepared.plan, prepared.plan.workspace
        settings = {
            "folder": str(_notes(plan)),
            "bytecode": str(_bytecode(plan)),
            "jit": str(workspace.jit),
            # A program that a test starts runs the installed copy.
            "roots": [
                (f"{workspace.tree(DEEPSPEED)}/", ""),
                (f"{_site_packages(plan)}/deepspeed/", "deepspeed/"),
                (f"{workspace.venv}/bin/", "bin/"),
            ],
        }
        shell = prepared.shell.with_variables({_VARIABLE: json.dumps(settings)})
        arguments = (*phase.arguments, "-p", "dsci_payload.recording.use_plugin")
        return replace(prepared, shell=shell), replace(phase, arguments=arguments)

    @contextmanager
    def around(self, prepared: Prepared, result: PhaseResult, cases: Mapping[str, Case]) -> Iterator[None]:
        plan = prepared.plan
        empty_folder(_notes(plan))
        _bytecode(plan).mkdir(exist_ok=True)
        starter = _site_packages(plan) / "dsci_use.pth"
        starter.write_text(_STARTER)
        try:
            yield
        finally:
            starter.unlink()
        _keep_map(prepared, result, [case for case in cases.values() if not case.is_file])


def _keep_map(prepared: Prepared, result: PhaseResult, cases: list[Case]) -> None:
    plan, log, tree = prepared.plan, prepared.shell.log, prepared.trees[DEEPSPEED]
    tests = [
        MappedTest(
            result.name,
            case.id,
            os.path.relpath(case.file, tree.root),
            "failed" if case.flaky else case.outcome,
            round(case.seconds, 2),
        )
        for case in cases
    ]
    use = map_from_notes(_notes(plan), tree, origin_of(plan, tree), tests)
    use.machines = [machine_kind(plan, prepared.hardware)]
    file = log.folder / IN_RUN_FOLDER
    use = merge([read_map(file), use]) if file.exists() else use
    write_map(file, use)
    stored = store(plan.home, use, spare_larger=plan.is_narrowed)
    log.say(f"Noted what {len(tests):,} tests use. The stored map has {len(stored.tests):,}.")
    if stored.origin != use.origin:
        log.note("--changed keeps its much larger map. `invoke use-map` gives it this run's instead.")
    elif edited := use.origin.edited:
        log.note(
            f"The map was recorded with uncommitted edits, so --changed will always count {edited[0]}"
            f"{' and others' if edited[1:] else ''} as changed. Commit first for a sharper one."
        )


def _notes(plan: Plan) -> Path:
    return plan.workspace.temporary / "use"


def _bytecode(plan: Plan) -> Path:
    return plan.workspace.temporary / "probed"


def _site_packages(plan: Plan) -> Path:
    return plan.workspace.venv / "lib" / f"python{plan.python}" / "site-packages"
