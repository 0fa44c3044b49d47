"""`dsci bisect`."""

import argparse
import math
import os
import signal
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from dsci.bisection.continuation import RED_RUN, continued
from dsci.bisection.investigation import investigate
from dsci.bisection.presentation import RENDERERS, parse_format, render_markdown
from dsci.bisection.request import read_request
from dsci.commands.errors import CANCELLED, plain_errors
from dsci.commands.run_jobs import job_with_absolute_paths
from dsci.host.files import write_atomically
from dsci.model.errors import Failure
from dsci.project.project import Project
from dsci.store.runs import BISECTION


def main(arguments: Sequence[str]) -> None:
    split = arguments.index("--") if "--" in arguments else len(arguments)
    own, job_options = _parser().parse_known_args(arguments[:split])
    options = [*job_options, *arguments[split:]]
    bisect(own.job, own.good, own.bad, options, own.format, own.fresh, own.minutes, own.continues)


def bisect(
    job_name: str,
    good: Sequence[str],
    bad: Sequence[str],
    options: Sequence[str],
    format: str,
    fresh: bool,
    minutes: float = math.inf,
    continues: bool = False,
) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with plain_errors():
            render = RENDERERS[parse_format(format)]
            if not minutes > 0:
                raise Failure(f"--minutes takes a number above 0, not {minutes:g}.")
            project = Project.find(Path.cwd())
            job = job_with_absolute_paths(project, job_name)
            request = read_request(project, job, good, bad, options)
            if continues:
                with continued(request) as folder:
                    first = read_request(project, job, good, [*bad, str(folder / RED_RUN)], options)
                    finding = investigate(replace(first, folder=folder), fresh, 60 * minutes)
                if first.bad.run != request.bad.run:
                    finding.notes.append(
                        f"The bad end is {first.bad.run}, the first run that failed this way."
                    )
            else:
                finding = investigate(request, fresh, 60 * minutes)
            if request.bad.run and request.red_folder and os.access(request.red_folder, os.W_OK):
                # A workflow uploads that folder, and its issue quotes this file.
                write_atomically(request.red_folder / BISECTION, render_markdown(finding).encode())
            print(file=sys.stderr, flush=True)
            sys.stdout.buffer.write(render(finding).encode())
            sys.stdout.buffer.flush()
    except KeyboardInterrupt:
        print("\nStopped. The finished trials are kept, and the same command resumes.", file=sys.stderr)
        sys.exit(CANCELLED)
    sys.exit(CANCELLED if finding.interrupted else 0 if finding.status == "found" else 1)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="dsci bisect",
        usage="%(prog)s JOB [--good END] [--bad END] [OPTIONS] [-- PYTEST ARGS]",
        description="Find the commit or the release that broke a job. After a red run, JOB is enough.",
        epilog="An END is a commit or release of DeepSpeed, COMPANION=REF, PACKAGE==VERSION, or a run's "
        "id or folder. The job's own options work too: see `dsci run JOB --help`.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("job", metavar="JOB")
    add(
        "--good", metavar="END", action="append", default=[], help="instead of the last green run; may repeat"
    )
    add("--bad", metavar="END", action="append", default=[], help="instead of the last red run; may repeat")
    add("--format", default="text", help="text (default), markdown or json")
    add("--fresh", action="store_true", help="forget the trials of an earlier start")
    add("--minutes", type=float, default=math.inf, metavar="N", help="stop then, with the range so far")
    add(
        "--continue",
        dest="continues",
        action="store_true",
        help="go on with the bisection of an earlier red run, if that failed in the same way",
    )
    return parser
