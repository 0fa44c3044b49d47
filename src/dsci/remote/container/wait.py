"""Running the job's container on this machine, with the user's terminal."""

import os
import secrets
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from dsci.engine.core.log import Log
from dsci.host import console
from dsci.host.supervisor import ProcessResult
from dsci.model.errors import Cancelled, Failure
from dsci.remote.container.container import JobContainer
from dsci.remote.merge_records import RunPart

# The job needs about three seconds to end its tests and finish its record.
_PATIENCE_SECONDS = 5
_CANCELLED = 130


def run_and_wait(
    container: JobContainer, log: Log, arguments: Sequence[str], added: Mapping[str, str], part: RunPart
) -> None:
    container = replace(container, name=f"dsci-{secrets.token_hex(6)}")
    start = container.start_python(arguments, added, os.environ)
    log.list_command(start.arguments)
    console.end_progress()
    # Standard error has the engine's own complaints, which must reach the record.
    with tempfile.TemporaryFile("w+", errors="replace") as errors:
        process = subprocess.Popen(start.arguments, cwd=start.cwd, env=start.variables, stderr=errors)
        try:
            process.wait()
        except BaseException:
            # Every engine passes this signal on.
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(_PATIENCE_SECONDS)
            raise
        finally:
            if not part.has_ended():
                container.engine.remove(container.name)
            process.kill()
            process.wait()
        errors.seek(0)
        complaints = errors.read()[-4000:]
    log.say(complaints, live=False)
    if process.returncode == _CANCELLED:
        raise Cancelled("The run was cancelled in its container.")
    if not part.has_ended():
        when = "finished" if part.record() else "started"
        raise Failure(
            f"{container.engine.program} {ProcessResult(process.returncode)} before the job had {when}.",
            "A status of 137 usually means too little memory." if process.returncode == 137 else "",
            detail=complaints,
        )
    log.conclude("the job ran to its end")
