"""Whether starting a job and reporting get slower as stored runs pile up."""

import shutil
import tempfile
from collections.abc import Iterator
from datetime import datetime, timedelta, timezone
from pathlib import Path
from time import monotonic

from dsci.bench.measure import Row, time_dsci
from dsci.model.errors import Failure
from dsci.store.home import Home, lock_file
from dsci.store.runs import RECORD, new_run_id, run_folders

_JOB = "precompile_ops"
_TRIES = 3


def rows_of_many_runs(counts: tuple[int, ...] = (10, 10_000)) -> Iterator[Row]:
    for count in counts:
        with tempfile.TemporaryDirectory(prefix="dsci-bench-") as scratch:
            home = Home(Path(scratch))
            _time_start(home)
            model = next(run_folders(home))
            for age in range(1, count):
                folder = home.runs / new_run_id(_JOB, datetime.now(timezone.utc) - timedelta(hours=age))
                folder.mkdir()
                lock_file(folder).touch()
                shutil.copy(model / RECORD, folder)
            yield Row(f"Starting a job, {count:,} runs stored", min(_time_start(home) for _ in range(_TRIES)))
            yield Row(f"report, {count:,} runs stored", min(time_dsci(home, "report") for _ in range(_TRIES)))


def _time_start(home: Home) -> float:
    """The job is refused at its second step, and then reports: what is left is its fixed cost."""
    began = monotonic()
    try:
        time_dsci(home, "run", _JOB, "--source", home.root)
    except Failure as failure:
        if "is not a DeepSpeed checkout" not in str(failure):
            raise
    return monotonic() - began
