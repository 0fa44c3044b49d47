"""The workflow's plain commands, on the job's own pins and toolchain."""

import os
import shlex
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout
from io import StringIO
from pathlib import Path

from dsci.engine.core.payload import ask_payload
from dsci.engine.core.plan import make_plan
from dsci.engine.core.run import Command, Run
from dsci.engine.core.variables import build_variables
from dsci.engine.lifecycle import claim_workspace
from dsci.engine.prepare.packages.uv import uv, write_list
from dsci.engine.prepare.sources.suitability import named_ops, op_variables
from dsci.engine.stages import Work, planned_architectures
from dsci.host.files import remove
from dsci.model.job import DEEPSPEED, Job
from dsci.model.names import resolve_ops
from dsci.model.options import parse_options
from dsci.model.record import Record


@contextmanager
def prepared(job: Job, options: Sequence[str], folder: Path) -> Iterator[Work]:
    """The job's sources, virtualenv and toolchain, in the user's own DSCI_HOME."""
    with ExitStack() as resources:
        plan = claim_workspace(make_plan(job, parse_options(job, options), Path.cwd()), resources)
        work = Work(Run(plan, Record("", job.name), folder, resources))
        with redirect_stdout(StringIO()):
            work.check_machine()
            work.fetch_sources()
            work.prepare_environment()
            work.prepare_toolchain()
        # The product is measured without it too.
        work.run.variables.pop("CCACHE_REMOTE_STORAGE", None)
        yield work


def time_plain_set_up(work: Work, folder: Path) -> float:
    """What a test job does before pytest: a virtualenv, pip, DeepSpeed and ds_report. Less the downloads."""
    run, environment = work.run, work.environment
    venv, wheels = folder / "plain-venv", folder / "plain-wheels"
    source = shutil.copytree(work.trees[DEEPSPEED].root, folder / "plain-source", symlinks=True)
    pins = write_list(
        folder / "pins.txt", (f"{name}=={pin.version}" for name, pin in environment.lock.items())
    )
    pip: Command = [venv / "bin" / "python", "-m", "pip", "--disable-pip-version-check"]
    only_pins: Command = ["--no-deps", "-r", pins]

    def timed(what: str, command: Command) -> float:
        began = time.monotonic()
        run.execute(what, command, variables={"PIP_NO_CACHE_DIR": "1"}, timeout=None, live=False)
        return time.monotonic() - began

    seconds = timed("venv", [environment.interpreter.executable, "-m", "venv", venv])
    options = run.plan.options
    near: Command = ["--find-links", options.wheelhouse] if options.wheelhouse else []
    # A new virtualenv has no `wheel`, without which an older pip cannot build a pin that is only an sdist.
    fetch: Command = [*pip, "wheel", "--use-pep517", "-w", wheels]
    timed("pip wheel", [*fetch, *near, *["--no-index"] * options.offline, *only_pins])
    seconds += timed("pip install", [*pip, "install", "--no-index", "--find-links", wheels, *only_pins])
    run.variables |= build_variables(run.plan, planned_architectures(run.plan))
    seconds += timed("pip install .", [*pip, "install", "--no-build-isolation", "--no-deps", source])
    return seconds + timed("ds_report", [venv / "bin" / "python", venv / "bin" / "ds_report"])


def time_plain_jit(work: Work, folder: Path) -> float:
    """Load the job's JIT ops one after another, as its tests would. Importing DeepSpeed is left out."""
    variables = {
        "TORCH_EXTENSIONS_DIR": str(folder / "plain-jit"),
        "CPATH": os.pathsep.join(work.compilers.extra_includes),
    }
    plan, tree = work.run.plan, work.trees[DEEPSPEED].root
    request = {"ops": named_ops(plan, tree, plan.jit_ops) if plan.options.jit_ops else plan.jit_ops}
    return ask_payload(
        work.run, "The plain JIT build", "load_ops", request, float, cwd=tree, variables=variables, live=False
    )


def time_plain_build(work: Work, folder: Path, *, ccache: bool) -> float:
    """Install from a fresh copy, as from a runner's checkout, and run ds_report."""
    run, compilers = work.run, work.compilers
    plan = run.plan
    source, target = folder / "plain-source", folder / "plain-installed"
    for path in (source, target):
        remove(path)
    shutil.copytree(work.trees[DEEPSPEED].root, source, symlinks=True)
    known = op_variables(plan, source)
    variables = build_variables(plan, planned_architectures(plan))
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
    run.execute(
        "The plain build",
        [*install, "--target", target, source],
        variables=variables,
        timeout=None,
        live=False,
    )
    run.execute(
        "ds_report", [python, target / "bin" / "ds_report"], variables={"PYTHONPATH": str(target)}, live=False
    )
    return time.monotonic() - began
