"""The step that checks the installed ops."""

import re
from dataclasses import dataclass
from pathlib import Path

from dsci.engine.core.payload import ask_payload, payload_command
from dsci.engine.core.shell import Command
from dsci.engine.core.step import Description
from dsci.engine.prepare.prepared import Check, RequestedOp
from dsci.model.errors import Failure
from dsci.model.record import OpResult


@dataclass(frozen=True)
class Checked:
    # Empty unless it loaded.
    library: str
    numeric: str
    problem: str


class VerifyOps(Check):
    name = "verify ops"

    def perform(self) -> None:
        ops, log = self.prepared.ops, self.shell.log
        request = {
            "ops": {op.name: {"module": op.module, "architectures": op.architectures} for op in ops},
            "gpus": [gpu.capability for gpu in self.prepared.hardware.gpus],
        }
        checked = ask_payload(self.shell, "Verifying the ops", self._command(), request, dict[str, Checked])
        results = log.findings.ops = [self._result(op, checked[op.name]) for op in ops]
        for result in results:
            facts = [" ".join(result.architectures) or "no GPU code", *filter(None, [result.numeric])]
            log.say(f"{result.name}: {'; '.join(result.problems or ['loads', *facts])}")
        if broken := [
            f"{result.name}: {'; '.join(result.problems)}" for result in results if result.problems
        ]:
            raise Failure(f"Verification failed. {broken[0]}", detail="\n".join(broken[1:]))

    def describe(self) -> Description:
        yield self._command()
        yield "That loads every op, and compares those that this hardware can run with torch."
        if self.plan.needs_cuda_toolkit:
            yield self._listing_command("<each op's library>")

    def _command(self) -> Command:
        return payload_command(self.plan, "building.verify")

    def _listing_command(self, library: str) -> Command:
        return Command([Path(self.shell.variables["CUDA_HOME"], "bin", "cuobjdump"), "--list-elf", library])

    def _result(self, op: RequestedOp, found: Checked) -> OpResult:
        result = OpResult(op.name, op.module, bool(found.library), [], op.dropped, found.numeric)
        if found.problem:
            result.problems.append(found.problem)
        if found.library and op.architectures:
            result.architectures = self._architectures_in(found.library)
            if missing := [name for name in op.architectures if name not in result.architectures]:
                result.problems.append(f"it has no code for {', '.join(missing)}")
        return result

    def _architectures_in(self, library: str) -> list[str]:
        # cuobjdump fails on a library with no GPU code at all.
        listing = self.shell.ask(self._listing_command(library).arguments) or ""
        found = set(re.findall(r"\.sm_(\d+)(\d)(a?)\.cubin", listing))
        return [
            f"{major}.{minor}{suffix}"
            for major, minor, suffix in sorted(found, key=lambda item: (int(item[0]), item))
        ]
