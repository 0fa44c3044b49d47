"""A phase's pytest command."""

from collections.abc import Sequence
from pathlib import Path

from dsci.engine.plan import Plan
from dsci.engine.testing.targets import Selection
from dsci.host.package_data import PAYLOAD
from dsci.model.job import Phase


def workers_for(plan: Plan, phase: Phase, devices: int, cores: int) -> int:
    """The workflow's number, scaled down to this machine's share of the runner's devices."""
    if not phase.workers:
        return 0
    if plan.accelerator == "cpu":
        return min(phase.workers, cores)
    needed = plan.job.needs.devices
    return max(1, phase.workers * min(devices, needed) // needed)


def request_file(plan: Plan) -> Path:
    return plan.workspace.temporary / "pytest.request"


def pytest_command(
    plan: Plan, phase: Phase, selection: Selection, workers: int, situational: Sequence[str]
) -> list[str]:
    command = [str(plan.workspace.python), str(PAYLOAD / "dsci_start_pytest.py"), "-p", "dsci_pytest"]
    command += [f"--dsci-request={request_file(plan)}", "--continue-on-collection-errors", *phase.arguments]
    command += ["-m", phase.marker] * bool(phase.marker)
    command += ["-n", str(workers)] * bool(workers)
    command += ["--forked"] * phase.forked
    command += [f"--ignore={path}" for path in selection.ignores]
    return [*command, *situational, *selection.arguments, *selection.targets]
