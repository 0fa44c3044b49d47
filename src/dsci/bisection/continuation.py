"""`--continue`: one bisection over several nights, each of which brings a new red run and a new runner.

New ends would need new trials. So the first red run that showed a failure stays the bad end for as long as
that failure lasts. The folder `bisections/JOB-continued` has all that this takes, and a workflow caches it.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dsci.bisection.request import BisectRequest
from dsci.bisection.symptom import RunResult
from dsci.bisection.trials import TRIALS
from dsci.host.files import digest, remove
from dsci.model.errors import Failure
from dsci.report.history import PAST
from dsci.store.home import unused
from dsci.store.runs import RECORD, load_record

RED_RUN = "red"
# A night with another failure must not cost the first one its trials.
_MOST_FAILURES = 5
# Of a run's folder. The rest may hold a wheel of compiled ops.
_NEEDED = (RECORD, PAST, "junit", "order")


@contextmanager
def continued(request: BisectRequest) -> Iterator[Path]:
    """The folder to bisect in. It has the red run to start from, as `RED_RUN`."""
    if not (request.red and request.red_folder and request.bad.run):
        raise Failure("--continue compares red runs, so the bad end must be one.", "Name it with --bad.")
    root = request.plan.home.bisections / f"{request.plan.job.name}-continued"
    with unused(root) as is_free:
        if not is_free:
            raise Failure("This bisection is already running.")
        root.mkdir(exist_ok=True)
        os.utime(root)
        same_good_end = f"{digest(request.good)}-"
        earlier = sorted(root.glob(f"{same_good_end}*"), key=lambda one: one.stat().st_mtime)
        folder = next((one for one in earlier if _fails_alike(one / RED_RUN, request.red)), None)
        for stale in set(root.glob("[!.]*")) - {folder, *earlier[1 - _MOST_FAILURES :]}:
            remove(stale)
        if folder is None:
            folder = root / f"{same_good_end}{digest(request.bad.run)}"
            remove(folder)
            _copy_run(request.red_folder, folder / RED_RUN)
        try:
            yield folder
        finally:
            _shrink(folder)


def _fails_alike(earlier: Path, red: RunResult) -> bool:
    try:
        symptoms = RunResult.read(earlier, load_record(earlier)).symptoms()
    except Failure:
        return False
    return bool(symptoms) and red.judge(symptoms[0])[0] == "failed"


def _copy_run(run: Path, copy: Path) -> None:
    copy.mkdir(parents=True)
    for name in _NEEDED:
        if (run / name).is_dir():
            shutil.copytree(run / name, copy / name)
        elif (run / name).exists():
            shutil.copy(run / name, copy)


def _shrink(folder: Path) -> None:
    """Without a journal nothing is left to go on with, and the next red run makes the better start."""
    journals = set(folder.glob("journal-*"))
    if not journals:
        return remove(folder)
    for path in set(folder.iterdir()) - {*journals, folder / RED_RUN, folder / TRIALS}:
        remove(path)
    for path in list(folder.glob(f"{TRIALS}/[!.]*/*")):
        if path.name not in _NEEDED:
            remove(path)
