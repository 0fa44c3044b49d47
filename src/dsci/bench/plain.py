"""The workflow's plain commands, on the job's own pins and toolchain."""

import os
import shlex
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from io import StringIO
from pathlib import Path
from typing import TypeVar

from dsci.engine.core.log import Log
from dsci.engine.core.payload import ask_payload, payload_command
from dsci.engine.core.plan import make_plan
from dsci.engine.core.shell import Arguments, Command, open_shell
from dsci.engine.core.step import Step
from dsci.engine.core.variables import build_variables
from dsci.engine.lifecycle import claimed_workspace
from dsci.engine.prepare.packages.uv import uv, write_list
from dsci.engine.prepare.prepared import Prepared
from dsci.engine.prepare.sources.suitability import named_ops, op_variables
from dsci.engine.prepare.toolchain.step import ProvideToolchain
from dsci.engine.steps import prepare_virtualenv
from dsci.host.files import remove
from dsci.model.job import DEEPSPEED, Job
from dsci.model.names import resolve_ops
from dsci.model.options import parse_options

T = TypeVar("T")


@contextmanager
def plainly_prepared(job: Job, options: Sequence[str], folder: Path) -> Iterator[Prepared]:
    """The job's sources, virtualenv and toolchain, in the user's own DSCI_HOME."""
    plan = make_plan(job, parse_options(job, options), Path.cwd())
    with claimed_workspace(plan) as plan, open_shell(Log(folder), plan.options.offline) as shell:
        prepared = quietly(ProvideToolchain(prepare_virtualenv(plan, shell, quietly)))
        # The product is measured without it too.
        yield replace(prepared, shell=prepared.shell.with_variables({"CCACHE_REMOTE_STORAGE": ""}))


def quietly(step: Step[T], independent: bool = False) -> T:
    with redirect_stdout(StringIO()):
        return step.perform()


def time_plain_set_up(prepared: Prepared, folder: Path) -> float:
    """What a test job does before pytest: a virtualenv, pip, DeepSpeed and ds_report. Less the downloads."""
    plan, virtualenv = prepared.plan, prepared.virtualenv
    variables = {"PIP_NO_CACHE_DIR": "1"}
    venv, wheels = folder / "plain-venv", folder / "plain-wheels"
    source = shutil.copytree(prepared.trees[DEEPSPEED].root, folder / "plain-source", symlinks=True)
    pins = write_list(
        folder / "pins.txt", (f"{name}=={pin.version}" for name, pin in virtualenv.lock.items())
    )
    pip: Arguments = [venv / "bin" / "python", "-m", "pip", "--disable-pip-version-check"]
    only_pins: Arguments = ["--no-deps", "-r", pins]

    def timed(what: str, command: Arguments) -> float:
        began = time.monotonic()
        prepared.shell.execute(what, Command(command, variables=variables), timeout=None, live=False)
        return time.monotonic() - began

    seconds = timed("venv", [virtualenv.interpreter.executable, "-m", "venv", venv])
    options = plan.options
    near: Arguments = ["--find-links", options.wheelhouse] if options.wheelhouse else []
    # A new virtualenv has no `wheel`, without which an older pip cannot build a pin that is only an sdist.
    fetch: Arguments = [*pip, "wheel", "--use-pep517", "-w", wheels]
    if options.offline:
        near = [*near, "--no-index"]
    timed("pip wheel", [*fetch, *near, *only_pins])
    seconds += timed("pip install", [*pip, "install", "--no-index", "--find-links", wheels, *only_pins])
    variables |= build_variables(plan, prepared.hardware)
    seconds += timed("pip install .", [*pip, "install", "--no-build-isolation", "--no-deps", source])
    return seconds + timed("ds_report", [venv / "bin" / "python", venv / "bin" / "ds_report"])


def time_plain_jit(prepared: Prepared, folder: Path) -> float:
    """Load the job's JIT ops one after another, as its tests would. Importing DeepSpeed is left out."""
    variables = {
        "TORCH_EXTENSIONS_DIR": str(folder / "plain-jit"),
        "CPATH": os.pathsep.join(prepared.compilers.extra_includes),
    }
    plan, tree = prepared.plan, prepared.trees[DEEPSPEED].root
    request = {"ops": named_ops(plan, tree, plan.jit_ops) if plan.options.jit_ops else plan.jit_ops}
    command = payload_command(plan, "building.load_ops", tree, variables)
    return ask_payload(prepared.shell, "The plain JIT build", command, request, float, live=False)


def time_plain_build(prepared: Prepared, folder: Path, *, ccache: bool) -> float:
    """Install from a fresh copy, as from a runner's checkout, and run ds_report."""
    plan, shell, compilers = prepared.plan, prepared.shell, prepared.compilers
    source, target = folder / "plain-source", folder / "plain-installed"
    for path in (source, target):
        remove(path)
    shutil.copytree(prepared.trees[DEEPSPEED].root, source, symlinks=True)
    known = op_variables(plan, source)
    variables = build_variables(plan, prepared.hardware)
    variables |= {known[op]: "1" for op in resolve_ops(plan.options.ops, known)}
    variables["CPATH"] = os.pathsep.join(compilers.extra_includes)
    if ccache:
        wrapper = folder / "ccache-g++"
        wrapper.write_text(f'#!/bin/sh\nexec {shlex.join([compilers.ccache, compilers.cxx])} "$@"\n')
        wrapper.chmod(0o755)
        variables |= {
            "CXX": str(wrapper),
            "PYTORCH_NVCC": shlex.join([compilers.ccache, compilers.nvcc]),
            "CCACHE_DIR": str(folder / "plain-ccache"),
            # Each pip build has a temporary folder of another name.
            "CCACHE_NOHASHDIR": "1",
        }
    python = plan.workspace.python
    install = uv("pip", "install", "-p", python, "--no-build-isolation", "--no-deps", "--no-cache")
    began = time.monotonic()
    shell.execute(
        "The plain build",
        Command([*install, "--target", target, source], variables=variables),
        timeout=None,
        live=False,
    )
    report = Command([python, target / "bin" / "ds_report"], variables={"PYTHONPATH": str(target)})
    shell.execute("ds_report", report, live=False)
    return time.monotonic() - began
