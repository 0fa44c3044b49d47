"""The first step: look at the machine, before anything is installed."""

import sys
from collections.abc import Iterator

import msgspec

from dsci.engine.core.plan import Plan
from dsci.engine.core.run import Command, Run
from dsci.engine.core.variables import architectures, device_count, job_variables
from dsci.engine.prepare.needs import missing_needs, missing_tools
from dsci.engine.prepare.packages.stale_lock import check_lock
from dsci.host.hardware import probe_hardware
from dsci.model.errors import Failure

_DUMP_VARIABLES = "import json, os, sys; json.dump(dict(os.environ), open(sys.argv[1], 'w'))"


def preview(plan: Plan) -> Iterator[str | Command]:
    needs = plan.job.needs
    wanted = ["git", "a C++ compiler", *needs.programs, *(data.variable for data in needs.data)]
    wanted += [f"a {needs.accelerator} device"] * (needs.accelerator != "cpu")
    wanted += [f"{needs.shared_memory_gib} GiB of shared memory"] * bool(needs.shared_memory_gib)
    wanted += ["a file system with O_DIRECT"] * needs.direct_io
    yield f"Needs {', '.join(wanted)}."
    if needs.profile_variables:
        yield f"Takes {', '.join(needs.profile_variables)} from an interactive bash."
    yield from plan.job.diagnostics


def check_machine(run: Run) -> None:
    plan = run.plan
    check_lock(plan)
    if run.stray_variables:
        run.note(f"Ignored these variables of the shell: {', '.join(run.stray_variables)}.")
    if settings := run.variables.get("UV_CONFIG_FILE"):
        run.note(f"uv takes its settings from {settings}.")
    if plan.job.needs.profile_variables and not plan.is_rehearsal:
        _take_profile_variables(run)
    hardware = run.record.hardware = probe_hardware(run.ask, run.variables)
    if plan.options.accelerator == "cpu":
        hardware.gpus, hardware.npus = [], []
    names = [device.name for device in hardware.gpus + hardware.npus]
    run.say(", ".join([f"{hardware.cores} cores of {hardware.cpu}", f"{hardware.memory_mib} MiB", *names]))

    missing = list(missing_tools(plan, run.variables))
    lacking = list(missing_needs(plan, hardware, run.variables))
    if plan.options.accelerator != "cpu":
        missing += lacking
    elif lacking:
        run.note(f"Going on without what the job needs: {' '.join(cause.message for cause in lacking)}")
    if missing:
        raise Failure(
            " ".join(cause.message for cause in missing), "\n".join(cause.cure for cause in missing)
        )

    for command in plan.job.diagnostics:
        if run.which(command[0]):
            run.attempt(command, timeout=60)
    architecture_list = ";".join(architectures(plan, hardware))
    run.variables |= job_variables(plan, architecture_list, str(device_count(plan, hardware)), run.variables)
    run.use(plan.home.data).mkdir(exist_ok=True)


def _take_profile_variables(run: Run) -> None:
    dump = run.plan.workspace.temporary / "profile.json"
    command: Command = ["bash", "-ic", 'exec "$@"', "bash", sys.executable, "-I", "-c", _DUMP_VARIABLES, dump]
    run.execute("Reading the shell's profile", command, timeout=60, live=False)
    for name, value in msgspec.json.decode(dump.read_bytes(), type=dict[str, str]).items():
        if name.startswith(run.plan.job.needs.profile_variables):
            run.variables[name] = value
    dump.unlink()
