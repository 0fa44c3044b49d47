"""The steps that print the packages, `ds_report` and torch's device. The report runs beside the checks."""

from concurrent.futures import Future
from dataclasses import dataclass, replace

from dsci.engine.actions.command_failure import command_failure
from dsci.engine.core.shell import Command, Finished
from dsci.engine.core.step import Description
from dsci.engine.prepare.prepared import Check, Prepared, PreparedStep
from dsci.host.package_data import PAYLOAD
from dsci.model.job import DEEPSPEED


class StartDsReport(PreparedStep):
    name = "start ds_report"

    def perform(self) -> Future[Finished]:
        log, packages = self.shell.log, self.prepared.virtualenv.inventory.packages
        for name, package in sorted(packages.items()):
            log.say(f"{name}=={package.version}", live=False)
        log.say(f"{len(packages)} packages are listed in the log and the record.")
        for companion in self.plan.companions:
            if companion.path_variable:
                log.say(f"{companion.path_variable}: {self.shell.variables[companion.path_variable]}")
        return self.shell.start(_command(self.prepared))

    def describe(self) -> Description:
        yield _command(self.prepared)
        yield "That goes on beside the next steps."

    def dry_result(self) -> Future[Finished]:
        return Future()


@dataclass(frozen=True)
class AwaitDsReport(Check):
    started: Future[Finished]
    name = "ds_report"

    def perform(self) -> None:
        command, finished, log = _command(self.prepared), self.started.result(), self.shell.log
        log.say(finished.text)
        if not finished.ok:
            # It imports the installed DeepSpeed, whose files the user knows from the source.
            installed, tree = self.prepared.virtualenv.site_packages, self.prepared.trees[DEEPSPEED].root
            lines = [line.replace(f"{installed}/deepspeed/", f"{tree}/deepspeed/") for line in finished.lines]
            raise command_failure("ds_report", command, replace(finished, lines=lines), tree)

    def describe(self) -> Description:
        yield "Waits for it, and shows what it printed."


def _command(prepared: Prepared) -> Command:
    workspace, kind = prepared.plan.workspace, prepared.plan.runs_on
    device = [kind.name, kind.torch_plugin] if prepared.virtualenv.version("torch") else []
    script = workspace.venv / "bin" / "ds_report"
    return Command([workspace.python, PAYLOAD, "environment.ds_report", script, *device])
