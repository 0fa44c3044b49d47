"""The variables that a job sets."""

import os
from collections.abc import Mapping

from dsci.engine.core.plan import Plan
from dsci.model.record import Hardware

# For CUDA code built in a rehearsal, where there is no GPU to ask.
_REHEARSAL_ARCHITECTURE = "8.0"


def architectures(plan: Plan, hardware: Hardware) -> tuple[str, ...]:
    present = tuple(sorted({gpu.capability for gpu in hardware.gpus}))
    return plan.options.architectures or plan.job.build.architectures or present or (_REHEARSAL_ARCHITECTURE,)


def device_count(plan: Plan, hardware: Hardware) -> int:
    return len(hardware.npus if plan.job.needs.accelerator == "npu" else hardware.gpus)


def job_variables(
    plan: Plan, architecture_list: str, devices: str, outer: Mapping[str, str]
) -> dict[str, str]:
    values = {"architectures": architecture_list, "devices": devices, "data": plan.home.data}
    variables = {
        "DS_ACCELERATOR": plan.accelerator,
        "VIRTUAL_ENV": str(plan.workspace.venv),
        "PYTHONUNBUFFERED": "1",
        "PYTHONNOUSERSITE": "1",
        # DSCI_HOME may be inside somebody's repository.
        "GIT_CEILING_DIRECTORIES": str(plan.home.root),
        "GIT_TERMINAL_PROMPT": "0",
        "UV_CACHE_DIR": outer.get("UV_CACHE_DIR") or str(plan.home.uv_cache),
        "UV_PYTHON_INSTALL_DIR": outer.get("UV_PYTHON_INSTALL_DIR") or str(plan.home.root / "python"),
        "TRITON_CACHE_DIR": str(plan.workspace.root / "triton"),
    }
    if plan.options.accelerator == "cpu" or plan.accelerator == "cpu":
        # The second keeps torch from loading torch_npu, which needs the vendor's libraries.
        variables |= {"CUDA_VISIBLE_DEVICES": "", "TORCH_DEVICE_BACKEND_AUTOLOAD": "0"}
    if plan.options.offline:
        variables |= {"UV_OFFLINE": "1", "HF_HUB_OFFLINE": "1"}
    defaults = [(name, value) for name, value in plan.job.default_variables if not outer.get(name)]
    return variables | {name: value.format(**values) for name, value in (*defaults, *plan.job.variables)}


def build_variables(plan: Plan, architecture_list: str) -> dict[str, str]:
    """For DeepSpeed's setup.py. With `--ops`, the source itself names each op's variable later."""
    build = plan.job.build
    variables = {"DS_BUILD_OPS": "1" if build.all_ops and not plan.options.ops else "0"}
    if plan.precompiles:
        variables |= {"DS_ENABLE_NINJA": "1", "TORCH_CUDA_ARCH_LIST": architecture_list}
        variables |= dict.fromkeys(build.disabled, "0")
    return variables


def scratch_root(plan: Plan) -> str:
    """Where the tests' temporary files go."""
    return os.environ.get("DSCI_SCRATCH") or str(plan.workspace.temporary)
