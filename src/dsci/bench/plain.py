"""The workflow's plain build, on the job's own pins and toolchain."""

import os
import shlex
import shutil
import time
from pathlib import Path

from dsci.engine.packages.uv import uv
from dsci.engine.sources.suitability import op_variables
from dsci.engine.stages import Work, planned_architectures
from dsci.engine.variables import build_variables
from dsci.host.files import remove
from dsci.model.job import DEEPSPEED
from dsci.model.names import resolve_ops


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
