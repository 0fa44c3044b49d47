"""The step that prints the environment: torch and its device, `ds_report` and the packages."""

from collections.abc import Iterator

from dsci.engine.core.payload import ask_payload, payload_command
from dsci.engine.core.plan import Plan
from dsci.engine.core.run import Command
from dsci.engine.prepare.packages.virtualenv import Environment
from dsci.host.files import digest, write_atomically


def preview(plan: Plan) -> Iterator[str | Command]:
    yield payload_command(plan, "device")
    yield _ds_report(plan)


def describe_environment(environment: Environment, build_key: str) -> None:
    run = environment.run
    plan = run.plan
    for name, version in run.record.packages.items():
        run.say(f"{name}=={version}", live=False)
    run.say(f"{len(run.record.packages)} packages are listed in the log and the record.")
    # Importing DeepSpeed takes longer than all the rest of a repeated run's set-up. A job without tests
    # has nothing else to show that it imports, so it always asks afresh.
    key = digest(build_key, run.record.packages, run.record.toolchain, run.record.hardware)
    kept = plan.workspace.root / "description.txt"
    repeatable = bool(build_key and plan.phases)
    if repeatable and kept.exists() and (text := kept.read_text()).startswith(key):
        run.say(f"Nothing has changed since the run that printed this:{text.removeprefix(key)}")
        return
    request = {"accelerator": "cpu" if plan.is_rehearsal else plan.job.needs.accelerator}
    facts = {}
    if environment.version("torch"):
        facts = ask_payload(run, "Selecting the device", "device", request, dict[str, str])
    facts |= {
        item.path_variable: run.variables[item.path_variable]
        for item in plan.companions
        if item.path_variable
    }
    device = "\n".join(f"{name}: {value}" for name, value in facts.items())
    run.say(device)
    report = run.execute("ds_report", _ds_report(plan))
    if repeatable:
        write_atomically(kept, f"{key}\n{device}\n{report}".encode())


def _ds_report(plan: Plan) -> Command:
    return [plan.workspace.python, plan.workspace.venv / "bin" / "ds_report"]
