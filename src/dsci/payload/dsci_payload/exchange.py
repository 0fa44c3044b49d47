"""How a script gets its request and gives its answer."""

from __future__ import annotations

import gc
import json
import os
import sys
import traceback
from pathlib import Path
from typing import Any, Callable


def serve(work: Callable[[dict[str, Any]], Any]) -> None:
    # These scripts mostly import, which leaves little garbage. Looking for it takes a fifth of the time.
    gc.disable()
    request, answer = Path(sys.argv[1]), Path(sys.argv[2])
    try:
        reply = {"result": work(json.loads(request.read_bytes()))}
    except (Exception, SystemExit) as error:
        _print_without_own_frames(error)
        reply = {"error": _located(error)}
    answer.write_text(json.dumps(reply))
    gc.freeze()


def _print_without_own_frames(error: BaseException) -> None:
    """A script that watches imports has a frame between each two of the project's."""
    described = traceback.TracebackException.from_exception(error)
    own_folder = os.path.dirname(__file__)
    described.stack[:-1] = [one for one in described.stack[:-1] if not one.filename.startswith(own_folder)]
    print(*described.format(), sep="", end="", file=sys.stderr)


def _located(error: BaseException) -> dict[str, Any]:
    """The error, and its last place in the project."""
    message = f"{type(error).__name__}: {error}"
    if isinstance(error, SyntaxError):
        return {"message": message, "file": os.path.abspath(error.filename or ""), "line": error.lineno or 0}
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if frame.filename.startswith(os.getcwd())] or frames
    return {"message": message, "file": own[-1].filename, "line": own[-1].lineno or 0}
