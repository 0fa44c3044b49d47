"""`invoke bench`."""

import re
import tempfile
from collections.abc import Iterable
from pathlib import Path

from invoke.context import Context
from invoke.tasks import task

from dsci.commands.errors import plain_errors
from dsci.model.errors import Failure
from dsci.model.names import split_options

_QUICK = "--ops fused_adam,cpu_adam --arch 8.0"


@task(
    help={
        "full": "Build every op for every architecture. That takes hours on 2 cores.",
        "job": "The job to measure. One with tests gives the test cases instead of the build cases.",
        "options": f"The job's options. Default for a build: --options='{_QUICK}'.",
        "ccache": "Also time the plain build with ccache switched on (the default).",
        "plain": "The plain build's seconds from an earlier run, so that it is not repeated.",
        "set_up": "For a job with tests: its set-up and JIT ops against the plain workflow's, not its tests.",
        "edit": "For a job with tests: `dsci test` on those in --options after an edit, against pytest.",
        "report": "Measure the report of 100,000 tests and a 1 GB log, and 10,000 stored runs, instead.",
    },
    auto_shortflags=False,
)
def bench(
    context: Context,
    full: bool = False,
    job: str = "precompile_ops",
    options: str = "",
    ccache: bool = True,
    report: bool = False,
    plain: str = "",
    set_up: bool = False,
    edit: bool = False,
) -> None:
    """Time the plain workflow and deepspeed-ci side by side."""
    from dsci.bench.builds import build_rows
    from dsci.bench.daily import rows_of_edits
    from dsci.bench.large_report import measure_large_report
    from dsci.bench.many_runs import rows_of_many_runs
    from dsci.bench.measure import Row
    from dsci.bench.phases import rows_of_set_up, rows_of_tests
    from dsci.catalog import find_job
    from dsci.store.home import Home

    def show(rows: Iterable[Row]) -> None:
        print(f"{'Case':46}{'Time':>10} {'Plain':>10} {'Ratio':>7}", flush=True)
        for row in rows:
            print(row, flush=True)

    with plain_errors():
        found = find_job(job)
        if plain and not re.fullmatch(r"\d+(\.\d+)?", plain):
            raise Failure(f"--plain takes a number of seconds, not {plain!r}.")
        if report:
            show(
                Row(cost.format, cost.seconds, remark=f"{cost.peak_mib} MiB")
                for cost in measure_large_report()
            )
            print(*rows_of_many_runs(), sep="\n")
        elif found.all_phases and not (set_up or edit):
            show(rows_of_tests(found, split_options(options)))
        else:
            home = Home.locate().root
            home.mkdir(parents=True, exist_ok=True)
            # In DSCI_HOME, where uv can link its files instead of copying 7 GB.
            with tempfile.TemporaryDirectory(prefix="bench-", dir=home) as folder:
                if edit:
                    show(rows_of_edits(found, split_options(options), Path(folder)))
                elif found.all_phases:
                    show(rows_of_set_up(found, split_options(options), Path(folder)))
                else:
                    typed = split_options(options or ("" if full else _QUICK))
                    show(build_rows(found, typed, Path(folder), ccache, float(plain or 0)))
