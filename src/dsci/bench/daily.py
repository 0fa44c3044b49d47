"""The daily loop: `dsci test` after a Python edit, against plain pytest in the same virtualenv."""

import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from dsci.bench.measure import DSCI, Row, append_line
from dsci.engine.core.plan import make_plan
from dsci.host.git import Git
from dsci.model.errors import Failure
from dsci.model.job import DEEPSPEED, Job
from dsci.model.options import parse_options
from dsci.model.source import Checkout
from dsci.report.history import total_tests
from dsci.store.runs import load_record, run_folders

_ROUNDS = 5


def rows_of_edits(job: Job, options: Sequence[str], folder: Path) -> Iterator[Row]:
    """On the user's own DSCI_HOME. The tests may be red, if both sides agree on that."""
    plan = make_plan(job, parse_options(job, options), Path.cwd())
    if not (isinstance(plan.source, Checkout) and plan.options.pytest_arguments):
        raise Failure(
            "--edit needs a checkout and its tests.", "As in --options='-- unit/test_x.py::test_y'."
        )
    source = Path(shutil.copytree(plan.source.path, folder / "source", symlinks=True))
    # Else git would read every file of the copy in each run. A worktree's index is not part of the copy.
    if (source / ".git").is_dir() and not (source / ".git").is_symlink():
        subprocess.run(Git(source).command("update-index", "-q", "--refresh"), check=False)
    tests, cwd = plan.options.pytest_arguments, source / plan.phases[0].folder
    own = [*DSCI, "test", "--job", job.name, *plan.options.arguments(), "--source", str(source), "--", *tests]
    seconds, first = _timed(own, cwd, {})
    record = next(map(load_record, run_folders(plan.home, job.name)), None)
    if not record or record.causes or record.options.source != str(source):
        raise Failure("A run of the benchmark failed:", first.stdout[-3000:])
    counts = total_tests(record)
    yield Row("The first run", seconds, remark=f"{counts.failed} failed, {counts.passed} passed")

    programs = Path(record.revisions[DEEPSPEED].copy).parents[1] / "venv" / "bin"
    variables = {
        "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
        "DS_ACCELERATOR": plan.builds_for.name,
        "TORCH_EXTENSIONS_DIR": str(folder / "plain-jit"),
        "PYTHONDONTWRITEBYTECODE": "",
        **({"LOCAL_SIZE": str(record.ranks), "OMP_NUM_THREADS": "1"} if record.ranks else {}),
        **dict(plan.options.variables),
    }

    def time_both() -> tuple[float, float]:
        append_line(source / "deepspeed" / "__init__.py", f"AN_EDIT = {time.time_ns()}")
        (seconds, ours), (plain, theirs) = (
            _timed(own, cwd, {}),
            _timed([str(programs / "pytest"), *tests], cwd, variables),
        )
        if not first.returncode == ours.returncode == theirs.returncode:
            raise Failure(
                "Plain pytest has another verdict:", f"{theirs.stdout[-2000:]}\n{ours.stdout[-2000:]}"
            )
        return seconds, plain

    # Plain pytest's bytecode and JIT ops are not counted.
    time_both()
    seconds, plain = map(statistics.median, zip(*(time_both() for _ in range(_ROUNDS)), strict=True))
    yield Row("After a Python edit", seconds, plain, f"the median of {_ROUNDS}")


def _timed(
    command: Sequence[str], cwd: Path, variables: dict[str, str]
) -> tuple[float, "subprocess.CompletedProcess[str]"]:
    began = time.monotonic()
    done = subprocess.run(
        command,
        cwd=cwd,
        env=os.environ | variables,
        text=True,
        check=False,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    return time.monotonic() - began, done
