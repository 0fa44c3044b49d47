from dataclasses import replace

from dsci.model.job import Build, Companion, Job, Needs, Phase, Stack
from dsci.model.presets import AWS_CONTAINER, CHANGES_TO_MASTER, CODE_GATE
from dsci.model.workflow import Workflow

JOB = Job(
    name="aws_accelerate",
    summary="Run accelerate's tests of DeepSpeed, on an NVIDIA GPU.",
    workflow=Workflow(
        name="aws-accelerate",
        check="aws-accelerate / accelerate integration tests",
        # The weekly run notices when accelerate's head and DeepSpeed part.
        triggers=replace(
            CHANGES_TO_MASTER, schedule="0 2 * * 1", scheduled_options=("--latest", "accelerate")
        ),
        gate=CODE_GATE,
        runner=("self-hosted", "gpu-ci", "gpu-l40s", "l40s-1gpu", "aws"),
        timeout_minutes=60,
        container=AWS_CONTAINER,
        checkout_lfs=True,
    ),
    # The triton of torch 2.7 asks for a GPU as soon as DeepSpeed defines a kernel.
    stacks=(Stack("current", pins="accelerate", deepspeed="0.20.4", rehearsal_without=("triton",)),),
    needs=Needs(accelerator="cuda"),
    diagnostics=(("nvcc", "--version"), ("nvidia-smi",)),
    build=Build(extras=("dev",), jit_ops=("fused_adam", "cpu_adam")),
    companions=(Companion("accelerate", extras=("testing",)),),
    phases=(
        Phase(
            "accelerate",
            project="accelerate",
            targets=("deepspeed",),
            arguments=("--verbose",),
            added_tests="aws_accelerate_tests",
        ),
    ),
)
