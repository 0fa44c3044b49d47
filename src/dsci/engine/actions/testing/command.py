"""A phase's pytest command."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from dsci.engine.actions.testing.targets import Selection, folders_up_to
from dsci.engine.core.plan import Plan
from dsci.engine.prepare.packages.virtualenv import Environment
from dsci.host.package_data import PAYLOAD
from dsci.model.job import Phase
from dsci.model.pytest_arguments import values_of

# pytest-timeout would otherwise ring in the parent of a forked test, which then waits for its child.
_TIMEOUT_IN_CHILD = ("--timeout-method=thread", "-o", "timeout_func_only=true")
_SETTINGS_FILES = ("pytest.ini", ".pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg")


def workers_for(plan: Plan, phase: Phase, devices: int, cores: int) -> int:
    """The workflow's number, scaled down to this machine's share of the runner's devices."""
    if not phase.workers:
        return 0
    if plan.accelerator == "cpu":
        return min(phase.workers, cores)
    needed = plan.job.needs.devices
    return max(1, phase.workers * min(devices, needed) // needed)


def random_seed(environment: Environment) -> int | None:
    options = environment.run.plan.options
    switched_off = "no:randomly" in values_of("-p", options.pytest_arguments)
    return options.seed if environment.version("pytest-randomly") and not switched_off else None


def confine_settings(root: Path, phase: Phase) -> None:
    """For a project without settings, pytest would take those of any folder above DSCI_HOME."""
    bases = folders_up_to(root, root / phase.folder)
    files = [base / name for base in bases for name in _SETTINGS_FILES if (base / name).is_file()]
    if not any("pytest" in file.name or re.search(rb"\[(tool.)?pytest", file.read_bytes()) for file in files):
        (root / "pytest.ini").touch()


def request_file(plan: Plan) -> Path:
    return plan.workspace.temporary / "pytest.request"


def test_variables(plan: Plan, given: Mapping[str, str], cores_of_a_worker: int) -> dict[str, str]:
    """What pytest gets beyond the variables of every step, which are `given`."""
    variables = {"PYTHONPATH": os.pathsep.join(filter(None, (given.get("PYTHONPATH"), str(PAYLOAD))))}
    # DeepSpeed's own deadline would end the whole pytest run, so the job's must come first.
    defaults = {"DS_UNITTEST_TIMEOUT": str(int(plan.test_timeout) + 60)}
    if ranks := plan.options.ranks:
        # The CPU accelerator takes this for its number of devices.
        variables["LOCAL_SIZE"] = str(ranks)
        # Otherwise each rank starts a thread for every core, and those spin while they wait.
        defaults["OMP_NUM_THREADS"] = str(max(1, cores_of_a_worker // ranks))
    return {name: value for name, value in defaults.items() if name not in given} | variables


def pytest_command(
    plan: Plan, phase: Phase, selection: Selection, workers: int, situational: Sequence[str]
) -> list[str]:
    command = [str(plan.workspace.python), str(PAYLOAD / "dsci_start_pytest.py"), "-p", "dsci_pytest"]
    command += [f"--dsci-request={request_file(plan)}", "--continue-on-collection-errors", *phase.arguments]
    command += ["-m", phase.marker] * bool(phase.marker)
    if workers:
        # By default xdist hands out long lists of tests, which then wait behind a slow or hung one.
        command += ["-n", str(workers), "--dist=worksteal"]
    command += ["--forked"] * phase.forked
    if phase.forked and any(
        item.startswith("--timeout") for item in (*phase.arguments, *selection.arguments)
    ):
        command += _TIMEOUT_IN_CHILD
    command += [f"--ignore={path}" for path in selection.ignores]
    command += [*situational, *selection.arguments]
    # The last -m is the only one that counts.
    if phase.marker and (typed := values_of("-m", selection.arguments)) and typed[-1].strip():
        command += ["-m", f"({phase.marker}) and ({typed[-1]})"]
    return [*command, *selection.targets]
