"""The variables that a job sets."""

import os
from collections.abc import Mapping

from dsci.accelerators.table import CPU, WITH_DEVICES
from dsci.engine.core.plan import Plan
from dsci.model.errors import Failure
from dsci.model.record import Hardware


def job_variables(plan: Plan, hardware: Hardware, outer: Mapping[str, str]) -> dict[str, str]:
    """The variables of every step after the first. `outer` has the user's own."""
    variables = {
        "VIRTUAL_ENV": str(plan.workspace.venv),
        "PYTHONUNBUFFERED": "1",
        "PYTHONNOUSERSITE": "1",
        # DSCI_HOME may be inside somebody's repository.
        "GIT_CEILING_DIRECTORIES": str(plan.home.root),
        "GIT_TERMINAL_PROMPT": "0",
        "UV_CACHE_DIR": outer.get("UV_CACHE_DIR") or str(plan.home.uv_cache),
        "UV_PYTHON_INSTALL_DIR": outer.get("UV_PYTHON_INSTALL_DIR") or str(plan.home.root / "python"),
        "TRITON_CACHE_DIR": str(plan.workspace.root / "triton"),
        "TORCHINDUCTOR_CACHE_DIR": str(plan.workspace.inductor),
    }
    if plan.installs_deepspeed:
        variables["DS_ACCELERATOR"] = plan.builds_for.name
    if plan.options.accelerator == CPU.name or plan.builds_for is CPU:
        variables |= dict(pair for kind in WITH_DEVICES for pair in kind.hidden_by)
    if plan.options.offline:
        variables |= {"UV_OFFLINE": "1", "HF_HUB_OFFLINE": "1"}
    values = {
        "architectures": ";".join(plan.architectures(hardware)),
        "devices": plan.device_count(hardware),
        "data": plan.home.data,
    }
    defaults = [(name, value) for name, value in plan.job.default_variables if not outer.get(name)]
    for name, value in (*defaults, *plan.job.variables):
        try:
            variables[name] = value.format(**values)
        except (LookupError, ValueError) as error:
            raise Failure(
                f"In {plan.project.file_of(plan.job)}, the value of {name} has braces that mean nothing.",
                "Only {architectures}, {devices} and {data} are filled in. Write any other brace twice.",
            ) from error
    return variables


def build_variables(plan: Plan, hardware: Hardware) -> dict[str, str]:
    """The variables for DeepSpeed's setup.py. The source itself adds those of the ops in `--ops`."""
    build = plan.job.build
    variables = {"DS_BUILD_OPS": "1" if build.all_ops and not plan.options.ops else "0"}
    if plan.precompiles:
        variables |= {"DS_ENABLE_NINJA": "1", "TORCH_CUDA_ARCH_LIST": ";".join(plan.architectures(hardware))}
        variables |= dict.fromkeys(build.disabled, "0")
    return variables


def scratch_root(plan: Plan) -> str:
    """Where the tests' temporary files go."""
    return os.environ.get("DSCI_SCRATCH") or str(plan.workspace.temporary)
