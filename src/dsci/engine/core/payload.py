"""Running the scripts of `dsci/payload` in the job's virtualenv."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from dsci.engine.core.plan import Plan
from dsci.engine.core.shell import NETWORK_TIMEOUT, Command, Shell
from dsci.host.json_files import read_json
from dsci.host.package_data import PAYLOAD
from dsci.model.errors import Failure

T = TypeVar("T")


def payload_command(
    plan: Plan,
    script: str,
    cwd: Path | None = None,
    variables: Mapping[str, str] | None = None,
    python: str = "",
) -> Command:
    """A script reads its request from one JSON file and writes its answer to another."""
    files = [plan.workspace.temporary / f"{script}.{kind}" for kind in ("request", "answer")]
    return Command([python or plan.workspace.python, PAYLOAD, script, *files], cwd, variables or {})


def ask_payload(
    shell: Shell,
    what: str,
    command: Command,
    request: Mapping[str, object],
    shape: type[T],
    live: bool = True,
) -> T:
    request_file, answer_file = map(Path, command.arguments[-2:])
    request_file.write_bytes(msgspec.json.encode(request, enc_hook=str))
    answer_file.unlink(missing_ok=True)
    finished = shell.attempt(command, timeout=NETWORK_TIMEOUT, live=live)
    if not answer_file.exists():
        raise finished.failure(what)
    answer = read_json(answer_file, dict[str, Any])
    if error := answer.get("error"):
        failure = Failure(f"{what} failed: {error['message']}", detail="\n".join(finished.lines[-30:]))
        if command.cwd and (file := Path(error["file"])).is_relative_to(command.cwd):
            failure.cause.file, failure.cause.line = str(file.relative_to(command.cwd)), error["line"]
        raise failure
    return msgspec.convert(answer["result"], shape)
