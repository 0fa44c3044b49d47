"""Running the scripts of `dsci/payload` in the job's virtualenv."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from dsci.engine.core.plan import Plan
from dsci.engine.core.shell import NETWORK_TIMEOUT, Command, Shell
from dsci.host.json_files import read_json
from dsci.host.package_data import PAYLOAD
from dsci.model.errors import Failure

# The type checker knows the payload by the name that the job's Python uses.
if TYPE_CHECKING:
    from dsci_payload import patches as patches
else:
    from dsci.payload.dsci_payload import patches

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
    with patches_checked(shell, answer_file.with_suffix(".missing")) as checked:
        finished = checked.attempt(command, timeout=NETWORK_TIMEOUT, live=live)
    if not answer_file.exists():
        raise finished.failure(what)
    answer = read_json(answer_file, dict[str, Any])
    if error := answer.get("error"):
        failure = Failure(f"{what} failed: {error['message']}", detail="\n".join(finished.lines[-30:]))
        if command.cwd and (file := Path(error["file"])).is_relative_to(command.cwd):
            failure.cause.file, failure.cause.line = str(file.relative_to(command.cwd)), error["line"]
        raise failure
    return msgspec.convert(answer["result"], shape)


@contextmanager
def patches_checked(shell: Shell, report: Path) -> Iterator[Shell]:
    """A shell whose processes report each name that they could not patch. That gives a note or a failure."""
    report.write_bytes(b"")
    yield shell.with_variables({patches.REPORT_VARIABLE: str(report)})
    for line in dict.fromkeys(report.read_text().splitlines()):
        consequence, _, message = line.partition(" ")
        if consequence == patches.STOP:
            raise Failure(message, "Update deepspeed-ci, or go back to the version that the job pins.")
        shell.log.note(message)
