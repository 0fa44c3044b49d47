"""The daily loop: chosen tests after a Python edit, against plain pytest in the same virtualenv."""

import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from dsci.bench.measure import Row, append_line, new_home, time_job
from dsci.engine.core.plan import make_plan
from dsci.model.errors import Failure
from dsci.model.job import Job
from dsci.model.options import parse_options
from dsci.model.source import Checkout

_ROUNDS = 3


def rows_of_edits(job: Job, options: Sequence[str], folder: Path) -> Iterator[Row]:
    plan = make_plan(job, parse_options(job, options), Path.cwd())
    if not (isinstance(plan.source, Checkout) and plan.options.pytest_arguments):
        raise Failure(
            "--edit needs a checkout and its tests.", "As in --options='-- unit/test_x.py::test_y'."
        )
    source = Path(shutil.copytree(plan.source.path, folder / "source", symlinks=True))
    home, tests = new_home(folder / "home"), plan.options.pytest_arguments
    typed = [*plan.options.arguments(), "--source", str(source), "--", *tests]
    seconds, first = time_job(home, job.name, typed)
    steps = sorted(first.steps, key=lambda step: -step.seconds)[:3]
    yield Row(
        "The first run", seconds, remark=", ".join(f"{step.name} {step.seconds:.0f} s" for step in steps)
    )

    programs = home.workspaces / plan.workspace.root.name / "venv" / "bin"
    variables = {
        **os.environ,
        "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
        "DS_ACCELERATOR": plan.builds_for.name,
        "TORCH_EXTENSIONS_DIR": str(folder / "plain-jit"),
        "PYTHONDONTWRITEBYTECODE": "",
    }

    def time_plain() -> float:
        began = time.monotonic()
        done = subprocess.run(
            [programs / "pytest", *tests],
            cwd=source / plan.phases[0].folder,
            env=variables,
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise Failure("Plain pytest failed:", done.stdout[-3000:])
        return time.monotonic() - began

    # Its bytecode and its JIT ops are not counted.
    time_plain()
    rounds = []
    for _ in range(_ROUNDS):
        append_line(source / "deepspeed" / "__init__.py", "# An edit.")
        rounds.append((time_job(home, job.name, typed)[0], time_plain()))
    own, plain = map(statistics.median, zip(*rounds, strict=True))
    yield Row("After a Python edit", own, plain, f"the median of {_ROUNDS}, in turns")
