"""The step that checks the installed ops."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from dsci.engine.core.payload import ask_payload, payload_command
from dsci.engine.core.plan import Plan
from dsci.engine.core.run import Command, Run
from dsci.engine.prepare.compiling.cache import Compilers
from dsci.engine.prepare.projects.recipe import RequestedOp
from dsci.model.errors import Failure
from dsci.model.record import OpResult


@dataclass(frozen=True)
class Checked:
    # Empty unless it loaded.
    library: str
    numeric: str
    problem: str


def preview(plan: Plan) -> Iterator[str | Command]:
    yield payload_command(plan, "verify")
    yield "That loads every op, and compares those that this hardware can run with torch."
    yield ["cuobjdump", "--list-elf", "<each op's library>"]


def verify_ops(run: Run, compilers: Compilers, ops: list[RequestedOp]) -> None:
    request = {
        "ops": {op.name: {"module": op.module, "architectures": op.architectures} for op in ops},
        "gpus": [gpu.capability for gpu in run.record.hardware.gpus],
    }
    checked = ask_payload(run, "Verifying the ops", "verify", request, dict[str, Checked])
    for op in ops:
        found = checked[op.name]
        result = OpResult(op.name, op.module, bool(found.library), [], op.dropped, found.numeric)
        if found.problem:
            result.problems.append(found.problem)
        if found.library and op.architectures:
            result.architectures = _architectures_in(run, compilers, found.library)
            if missing := [name for name in op.architectures if name not in result.architectures]:
                result.problems.append(f"it has no code for {', '.join(missing)}")
        run.record.ops.append(result)
        facts = [" ".join(result.architectures) or "no GPU code", *filter(None, [result.numeric])]
        run.say(f"{op.name}: {'; '.join(result.problems or ['loads', *facts])}")
    if broken := [
        f"{result.name}: {'; '.join(result.problems)}" for result in run.record.ops if result.problems
    ]:
        raise Failure(f"Verification failed. {broken[0]}", detail="\n".join(broken[1:]))


def _architectures_in(run: Run, compilers: Compilers, library: str) -> list[str]:
    # cuobjdump fails on a library with no GPU code at all.
    listing = run.ask([Path(compilers.nvcc).with_name("cuobjdump"), "--list-elf", library]) or ""
    found = set(re.findall(r"\.sm_(\d+)(\d)(a?)\.cubin", listing))
    return [
        f"{major}.{minor}{suffix}"
        for major, minor, suffix in sorted(found, key=lambda item: (int(item[0]), item))
    ]
