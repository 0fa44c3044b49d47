from dsci.model.job import Build, Job, Needs, Phase, Stack
from dsci.model.presets import RUNTIME_CORE, nightly
from dsci.model.workflow import Container, Workflow

PATHS = (
    *(f"accelerator/{name}_accelerator.py" for name in ("xpu", "abstract", "cpu", "real")),
    "csrc/xpu/**",
    "op_builder/xpu/**",
    *RUNTIME_CORE,
)
TARGETS = (
    "accelerator",
    "autotuning",
    "model_parallelism",
    "monitor",
    "utils",
    "runtime/test_ds_config_model.py",
    "runtime/test_autocast.py",
    "runtime/test_data.py",
    "runtime/pipe/test_pipe_schedule.py",
    "runtime/zero/test_zero_config.py",
    "runtime/zero/test_zero_tiled.py",
    "runtime/zero/test_zeropp.py",
    "runtime/zero/test_zero_dynamic_class.py",
)

JOB = Job(
    name="xpu_max1100",
    summary="Run the unit tests that Intel GPUs support.",
    workflow=Workflow(
        name="xpu-max1100",
        check="xpu-max1100 / unit tests",
        triggers=nightly("xpu-max1100", *PATHS),
        runner=("self-hosted", "intel", "xpu"),
        container=Container(
            "intel/oneapi-basekit:2025.0.2-0-devel-ubuntu22.04",
            ports=(80,),
            volumes=("/dev/dri/by-path:/dev/dri/by-path",),
            options=("--privileged", "--device /dev/dri:/dev/dri", "--ipc=host", "--cap-add=ALL"),
        ),
        system_packages=("clinfo",),
    ),
    stacks=(
        Stack(
            "current",
            pins="xpu",
            deepspeed="0.20.4",
            as_of="2026-12-23",
            torch_index="xpu",
            rehearsal_pins="xpu",
        ),
    ),
    needs=Needs(accelerator="xpu"),
    variables=(("FI_PROVIDER", "tcp"), ("I_MPI_SHM", "off")),
    diagnostics=(("ldd", "--version"),),
    build=Build(extras=("dev", "autotuning")),
    phases=(Phase("unit", folder="tests/unit", targets=TARGETS, arguments=("--verbose",)),),
)
