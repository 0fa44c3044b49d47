"""What was written for, or stored by, the first release still works. Its files are in fixtures/released."""

import importlib
import json
import shutil

import pytest
from support.rig import FIXTURES, PROJECT, Rig

from dsci.catalog import find_job
from dsci.model.options import parse_options
from dsci.released import MOVED

RELEASED = FIXTURES / "released"
JOBS = sorted(file.stem for file in (RELEASED / "sessions").glob("*.py"))
IMPORTS = {
    "dsci.catalog": "all_jobs find_job",
    "dsci.cli": "main",
    "dsci.commands.project_sessions": "register_project_sessions",
    "dsci.commands.sessions": "register_sessions",
    "dsci.commands.tasks": "namespace",
    "dsci.engine.build.jit_locks": "clear_interrupted_builds",
    "dsci.engine.build.pool": "Task run_pool",
    "dsci.engine.plan": "Plan make_plan",
    "dsci.engine.testing.command": "workers_for",
    "dsci.engine.testing.targets": "locate select",
    "dsci.github.api": "Repository",
    "dsci.host.environment": "anchor_paths clean_environment index_url",
    "dsci.host.hardware": "parse_gpus probe_hardware shared_memory_gib",
    "dsci.host.home": "Home in_use unused",
    "dsci.host.pins": "lock_text read_lock read_requirements repositories stack_lock",
    "dsci.host.prune": "find_entries prune",
    "dsci.host.runs": "load_record new_run_id run_folders save_record",
    "dsci.host.checkout": "enclosing_checkout missing_landmarks",
    "dsci.model.record": "Cause Record Step",
    "dsci.report.junit": "Case read_cases",
    "dsci.report.summary": "summarize",
}
OPTIONS = (
    "--source 0.20.3 --stack original --ops a,b --arch 8.0 9.0 --dry-run --accelerator cpu --phase mii "
    "--mii-branch main --latest transformers --ref mii=v1 --torch host --offline --wheelhouse w --shard 1/2 "
    "--timeout 9 --python 3.11 --seed 1 --jit-ops none --debug-info --no-preload --install-only -- -k x"
)


def test_its_imports():
    for module, names in IMPORTS.items():
        assert set(names.split()) <= set(dir(importlib.import_module(module))), module
    assert all(importlib.import_module(module) for module in MOVED)
    pins = importlib.import_module("dsci.host.pins")
    assert pins.repositories()["mii"].package == "deepspeed-mii"
    assert "torch" in pins.read_lock(pins.stack_lock(find_job("nv_a6000").stacks[0]), {})


def test_its_options():
    options = parse_options(find_job("nv_a6000"), OPTIONS.split())
    assert (options.architectures, options.shard, options.jit_ops) == (("8.0", "9.0"), (1, 2), ())
    assert dict(options.refs) == {"mii": "v1", "transformers": "HEAD"}
    assert options.host_torch and not options.preload and options.pytest_arguments == ("-k", "x")


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """Its job files and pin files, through its variables. Its locks had no head."""
    folder = tmp_path_factory.mktemp("released")
    pins = shutil.copytree(PROJECT / "requirements", folder / "pins")
    shutil.copytree(RELEASED / "requirements", pins, dirs_exist_ok=True)
    for lock in pins.glob("stacks/*.txt"):
        lock.write_text("".join(line for line in lock.read_text().splitlines(True) if line[0] != "#"))
    return Rig(folder / "home", folder, {"DSCI_SESSIONS": RELEASED / "sessions", "DSCI_REQUIREMENTS": pins})


@pytest.mark.parametrize("job", JOBS)
def test_its_job_files_plan_the_same_steps(released, job):
    result = released.run(job, "--dry-run")
    steps = [line[4:] for line in result.output.splitlines() if line.startswith("==> ")]
    first = [
        "check machine",
        "fetch sources",
        "environment",
        "toolchain",
        "build deepspeed",
        "install deepspeed",
    ]
    assert result.status == 0 and steps[:6] == first and "ds_report" in steps


def test_its_job_files_give_workflows(released):
    (released.cwd / ".github").mkdir()
    (released.cwd / ".github/deepspeed-ci.txt").touch()
    assert released.dsci("workflows").returncode == 0
    assert len(list(released.cwd.glob(".github/workflows/*.yml"))) == len(JOBS) + 1


def test_its_record_opens_whole(released):
    def holds(report, stored):
        if isinstance(stored, dict):
            return all(holds(report[key], value) for key, value in stored.items())
        if isinstance(stored, list):
            return len(report) == len(stored) and all(map(holds, report, stored))
        return report == stored

    assert holds(
        released.report("--run", RELEASED / "run"), json.loads((RELEASED / "run/record.json").read_text())
    )
    assert released.dsci("report", "--check", "--run", RELEASED / "run").returncode == 0
