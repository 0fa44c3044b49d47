"""The Python that the job's virtualenv is made from."""

import os
import sys
from contextlib import suppress
from dataclasses import dataclass

from dsci.engine.core.payload import ask_payload, payload_command
from dsci.engine.core.plan import OWN_PYTHON, Plan
from dsci.engine.core.shell import Command, Shell
from dsci.engine.prepare.packages.uv import uv, with_any_settings
from dsci.model.errors import Failure


@dataclass(frozen=True)
class Interpreter:
    executable: str
    # Its version, its build and where it is installed.
    identity: str
    markers: dict[str, str]
    site_packages: list[str]


def find_interpreter(plan: Plan, shell: Shell) -> Interpreter:
    if plan.stack.image_torch and not plan.options.host_torch:
        python = python_of_image(plan, shell)
    elif plan.python == OWN_PYTHON:
        python = sys.executable
    else:
        python = _other_python(plan, shell)
    # The host's torch may have been installed with --user.
    variables = {"PYTHONNOUSERSITE": ""} if plan.uses_host_torch else {}
    command = payload_command(plan, "environment.interpreter", variables=variables, python=python)
    return ask_payload(shell, f"Starting {python}", command, {}, Interpreter, live=False)


def python_of_image(plan: Plan, shell: Shell) -> str:
    for folder in shell.variables.get("PATH", "").split(os.pathsep):
        python = os.path.join(folder, "python3")
        has_torch = "import importlib.util, sys; sys.exit(not importlib.util.find_spec('torch'))"
        if shell.ask([python, "-c", has_torch]) is not None:
            return python
    container = plan.job.container_for(plan.stack, plan.python)
    instead = "--torch host" if plan.stack.name == "current" else "--stack current"
    raise Failure(
        f"The stack {plan.stack.name} uses its image's torch, and no python3 on PATH has one.",
        f"Run it in {container.image if container else 'that image'}, or use {instead}.",
    )


def _other_python(plan: Plan, shell: Shell) -> str:
    find = uv("python", "find", "--system", "--no-project", plan.python)
    if shell.ask(find) is None:
        install = Command(uv("python", "install", "--no-bin", plan.python))
        with suppress(Failure):
            with_any_settings(shell, lambda shell: shell.execute("Downloading Python", install, timeout=600))
    found = shell.ask(find)
    if not found:
        raise Failure(
            f"There is no Python {plan.python}, and uv could not download one.",
            f"Put python{plan.python} on PATH.",
        )
    return found.splitlines()[-1]
