"""The Python that the job's virtualenv is made from."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path

from dsci.engine.core.payload import ask_payload
from dsci.engine.core.plan import OWN_PYTHON
from dsci.engine.core.run import Run
from dsci.engine.prepare.packages.uv import uv
from dsci.model.errors import Failure


@dataclass(frozen=True)
class Interpreter:
    executable: str
    # Its version, its build and where it is installed.
    identity: str
    markers: dict[str, str]
    site_packages: list[str]


def find_interpreter(run: Run) -> Interpreter:
    plan = run.plan
    if plan.stack.image_torch and not plan.options.host_torch:
        python = _python_of_image(run)
    elif plan.python == OWN_PYTHON:
        python = sys.executable
    else:
        python = _other_python(run)
    # The host's torch may have been installed with --user.
    variables = {"PYTHONNOUSERSITE": ""} if plan.uses_host_torch else {}
    return ask_payload(
        run,
        f"Starting {python}",
        "interpreter",
        {},
        Interpreter,
        python=Path(python),
        variables=variables,
        live=False,
    )


def _python_of_image(run: Run) -> str:
    for folder in run.variables.get("PATH", "").split(os.pathsep):
        python = os.path.join(folder, "python3")
        has_torch = "import importlib.util, sys; sys.exit(not importlib.util.find_spec('torch'))"
        if run.ask([python, "-c", has_torch]) is not None:
            return python
    container = run.plan.job.workflow.container
    raise Failure(
        f"The stack {run.plan.stack.name} uses its image's torch, and no python3 on PATH has one.",
        f"Run it in {container.image if container else 'that image'}, or use --stack current.",
    )


def _other_python(run: Run) -> str:
    find = uv("python", "find", "--system", "--no-project", run.plan.python)
    if run.ask(find) is None:
        run.attempt(uv("python", "install", "--no-bin", run.plan.python), timeout=600)
    found = run.ask(find)
    if not found:
        raise Failure(
            f"There is no Python {run.plan.python}, and uv could not download one.",
            f"Put python{run.plan.python} on PATH.",
        )
    return found.splitlines()[-1]
