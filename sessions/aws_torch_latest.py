from dataclasses import replace

from dsci.model.job import Build, Ignore, Job, Needs, Phase, Stack
from dsci.model.presets import AWS_CONTAINER, CHANGES_TO_MASTER, CODE_GATE
from dsci.model.workflow import Workflow

V1 = Phase(
    "parallel",
    targets=("unit/v1/",),
    arguments=("--verbose",),
    check_versions=("torch", "cuda"),
    ignores=(Ignore("unit/v1/nvme/test_gds.py", "no GPUDirect Storage"),),
)

JOB = Job(
    name="aws_torch_latest",
    summary="Run the v1 tests with torch 2.7, on NVIDIA GPUs.",
    workflow=Workflow(
        name="aws-torch-latest",
        check="aws-torch-latest / unit tests (v1)",
        triggers=CHANGES_TO_MASTER,
        gate=CODE_GATE,
        runner=("self-hosted", "gpu-ci", "gpu-l40s", "l40s-4gpu", "aws"),
        timeout_minutes=60,
        container=AWS_CONTAINER,
        checkout_lfs=True,
    ),
    # The triton of torch 2.7 asks for a GPU as soon as DeepSpeed defines a kernel.
    stacks=(Stack("current", pins="aws_torch_latest", deepspeed="0.20.4", rehearsal_without=("triton",)),),
    needs=Needs(accelerator="cuda", devices=4, shared_memory_gib=32),
    diagnostics=(("nvcc", "--version"), ("nvidia-smi",)),
    build=Build(extras=("dev", "deepcompile"), jit_ops=("fused_adam", "cpu_adam", "async_io", "pin_memory")),
    phases=(replace(V1, workers=4, forked=True), replace(V1, name="sequential", marker="sequential")),
)
