"""Running the scripts of `dsci/payload` in the job's environment."""

from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

import msgspec

from dsci.engine.core.plan import Plan
from dsci.engine.core.run import NETWORK_TIMEOUT, Command, Run
from dsci.host.package_data import PAYLOAD
from dsci.model.errors import Failure

T = TypeVar("T")


def payload_command(plan: Plan, script: str, python: Path | None = None) -> Command:
    """A script reads its request from one JSON file and writes its answer to another."""
    exchange = plan.workspace.temporary / script
    return [
        python or plan.workspace.python,
        PAYLOAD / f"dsci_{script}.py",
        exchange.with_suffix(".request"),
        exchange.with_suffix(".answer"),
    ]


def ask_payload(
    run: Run,
    what: str,
    script: str,
    request: Mapping[str, object],
    shape: type[T],
    *,
    python: Path | None = None,
    cwd: Path | None = None,
    variables: Mapping[str, str] | None = None,
    live: bool = True,
) -> T:
    command = payload_command(run.plan, script, python)
    request_file, answer_file = Path(command[2]), Path(command[3])
    request_file.write_bytes(msgspec.json.encode(request, enc_hook=str))
    answer_file.unlink(missing_ok=True)
    finished = run.attempt(command, cwd=cwd, variables=variables, timeout=NETWORK_TIMEOUT, live=live)
    if not answer_file.exists():
        raise finished.failure(what)
    answer = msgspec.json.decode(answer_file.read_bytes())
    if error := answer.get("error"):
        file = Path(error["file"])
        inside = cwd and file.is_relative_to(cwd)
        raise Failure(
            f"{what} failed: {error['message']}",
            detail="\n".join(finished.lines[-30:]),
            file=str(file.relative_to(cwd)) if cwd and inside else "",
            line=error["line"] if inside else 0,
        )
    return msgspec.convert(answer["result"], shape)
