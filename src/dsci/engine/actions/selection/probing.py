"""Having every Python that a command starts take notes, and taking a snapshot of a phase's start-up."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dsci.engine.actions.selection.from_payload import SETTINGS_VARIABLE, Snapshot
from dsci.engine.actions.testing.command import collect_command, confine_settings
from dsci.engine.core.payload import patches_checked
from dsci.engine.core.plan import Plan
from dsci.engine.core.shell import Command
from dsci.engine.prepare.prepared import Prepared
from dsci.host.files import digest, empty_folder, file_sha256, remove
from dsci.host.json_files import read_cached_json
from dsci.host.package_data import PAYLOAD
from dsci.model.job import DEEPSPEED, Phase

# Python runs this line of a .pth file at each start. Left behind by a kill, it does nothing.
_STARTER = (
    f"import os, sys; {SETTINGS_VARIABLE!r} in os.environ and "
    f"(sys.path.append({str(PAYLOAD)!a}), "
    "__import__('dsci_payload.recording.recorder', fromlist=['start']).start())\n"
)


def notes_of_tests(plan: Plan) -> Path:
    return plan.workspace.temporary / "use"


def notes_of_snapshot(plan: Plan) -> Path:
    return plan.workspace.temporary / "start-up"


def recorder_variables(prepared: Prepared, notes: Path) -> dict[str, str]:
    plan, workspace = prepared.plan, prepared.plan.workspace
    settings = {
        "folder": str(notes),
        "bytecode": str(_bytecode(prepared)),
        "jit": str(workspace.jit),
        # A program that a test starts runs the installed copy.
        "roots": [
            (f"{workspace.tree(DEEPSPEED)}/", ""),
            (f"{_site_packages(plan)}/deepspeed/", "deepspeed/"),
            (f"{workspace.venv}/bin/", "bin/"),
        ],
    }
    if notes == notes_of_snapshot(plan):
        settings |= {"snapshot": str(notes / "snapshot.json"), "varying": [str(workspace.root)]}
    return {SETTINGS_VARIABLE: json.dumps(settings)}


@contextmanager
def recorder_installed(prepared: Prepared, notes: Path) -> Iterator[None]:
    empty_folder(notes)
    if not (bytecode := _bytecode(prepared)).exists():
        remove(bytecode.parent)
        bytecode.mkdir(parents=True)
    starter = _site_packages(prepared.plan) / "dsci_use.pth"
    starter.write_text(_STARTER)
    try:
        yield
    finally:
        starter.unlink()


def snapshot_command(prepared: Prepared, phase: Phase, paths: list[str], ignores: list[str]) -> Command:
    variables = {"PYTHONHASHSEED": "0", **recorder_variables(prepared, notes_of_snapshot(prepared.plan))}
    return collect_command(
        prepared, phase, "dsci_payload.recording.snapshot_plugin", paths, ignores, variables
    )


def take_snapshot(prepared: Prepared, phase: Phase, paths: list[str], ignores: list[str]) -> Snapshot | None:
    """None if pytest did not get through the imports."""
    plan, notes = prepared.plan, notes_of_snapshot(prepared.plan)
    confine_settings(plan.workspace.tree(phase.project), phase)
    with recorder_installed(prepared, notes), patches_checked(prepared.shell, notes / "missing") as shell:
        shell.attempt(
            snapshot_command(prepared, phase, paths, ignores), timeout=plan.test_timeout, live=False
        )
    return read_cached_json(notes / "snapshot.json", Snapshot)


def _bytecode(prepared: Prepared) -> Path:
    """Probed code is kept for the next run, while the probes and pytest stay the same."""
    recorder = sorted((PAYLOAD / "dsci_payload" / "recording").glob("*.py"))
    key = digest(list(map(file_sha256, recorder)), prepared.virtualenv.version("pytest"))
    return prepared.plan.workspace.root / "probed" / key


def _site_packages(plan: Plan) -> Path:
    return plan.workspace.venv / "lib" / f"python{plan.python}" / "site-packages"
