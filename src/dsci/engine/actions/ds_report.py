"""The step that prints torch's device, the packages and `ds_report`."""

from dsci.engine.core.payload import ask_payload, payload_command
from dsci.engine.core.shell import Command
from dsci.engine.core.step import Description
from dsci.engine.prepare.prepared import Check


class RunDsReport(Check):
    name = "ds_report"

    def perform(self) -> None:
        plan, log, virtualenv = self.plan, self.shell.log, self.prepared.virtualenv
        for name, package in sorted(virtualenv.inventory.packages.items()):
            log.say(f"{name}=={package.version}", live=False)
        log.say(f"{len(virtualenv.inventory.packages)} packages are listed in the log and the record.")
        facts = {}
        if virtualenv.version("torch"):
            request = {"accelerator": plan.runs_on.name, "plugin": plan.runs_on.torch_plugin}
            facts = ask_payload(
                self.shell, "Selecting the device", self._device_command(), request, dict[str, str]
            )
        for companion in plan.companions:
            if companion.path_variable:
                facts[companion.path_variable] = self.shell.variables[companion.path_variable]
        for name, value in facts.items():
            log.say(f"{name}: {value}")
        self.shell.execute("ds_report", self._report_command())

    def describe(self) -> Description:
        if self.prepared.virtualenv.version("torch"):
            yield self._device_command()
        yield self._report_command()

    def _device_command(self) -> Command:
        return payload_command(self.plan, "device")

    def _report_command(self) -> Command:
        return Command([self.plan.workspace.python, self.plan.workspace.venv / "bin" / "ds_report"])
