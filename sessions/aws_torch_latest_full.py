from dataclasses import replace

from dsci.model.job import Build, Companion, Ignore, Job, Needs, Phase, Stack
from dsci.model.presets import AWS_CONTAINER, LATEST_TRANSFORMERS, version_inputs
from dsci.model.workflow import ChangesGate, Triggers, Workflow

INPUTS = version_inputs(("2.7.1", "2.8.0", "2.9.1", "2.10.0", "2.11.0"), default="2.10.0", build="cu126")
ARGUMENTS = ("--instafail",)
ZENFLOW = "known stage 3 bugs, and CUDA under fork"
IGNORES = (
    Ignore("unit/runtime/zero/test_nvme_checkpointing.py", "no NVMe device"),
    Ignore("unit/ops/aio/test_gds.py", "no GPUDirect Storage"),
    Ignore("unit/launcher/test_user_args.py", "pdsh needs an SSH server"),
    Ignore("unit/runtime/zenflow", ZENFLOW),
    Ignore("unit/ops/adam/test_zf_torch_adam.py", ZENFLOW),
)
EVOFORMER = Ignore("unit/ops/deepspeed4science/test_DS4Sci_EvoformerAttention.py", "upstream gives no reason")

JOB = Job(
    name="aws_torch_latest_full",
    summary="Run the whole unit suite on several NVIDIA GPUs.",
    workflow=Workflow(
        name="aws-torch-latest-full",
        check="Unit Tests (Full)",
        triggers=Triggers(
            manual=True, inputs=INPUTS, schedule="0 8 * * *", scheduled_options=LATEST_TRANSFORMERS
        ),
        gate=ChangesGate(),
        runner=("self-hosted", "gpu-ci", "gpu-l40s", "l40s-4gpu", "aws"),
        timeout_minutes=180,
        container=replace(AWS_CONTAINER, volumes=("/mnt/aio:/mnt/aio",)),
        system_packages=("git-lfs", "pdsh"),
        checkout_lfs=True,
        # O_DIRECT fails on the container's overlayfs.
        variables=(("DSCI_SCRATCH", "/mnt/aio"),),
    ),
    stacks=(
        Stack("current", pins="aws_torch_latest_full", deepspeed="0.20.4"),
        Stack(
            "original",
            pins="aws_torch_latest_full-original",
            deepspeed="0.18.9",
            as_of="2026-03-30",
            torch_index="cu126",
            rehearsal_without=("triton",),
        ),
    ),
    needs=Needs(
        accelerator="cuda", devices=4, programs=("git-lfs", "pdsh"), shared_memory_gib=32, direct_io=True
    ),
    variables=(
        ("DS_DISABLE_REUSE_DIST_ENV", "1"),
        ("TORCH_CUDA_ARCH_LIST", "{architectures}"),
        ("GPU_COUNT", "{devices}"),
    ),
    diagnostics=(("nvcc", "--version"), ("nvidia-smi",)),
    build=Build(
        extras=("dev", "1bit", "autotuning", "deepcompile"),
        jit_ops=("fused_adam", "cpu_adam", "async_io", "pin_memory", "quantizer"),
    ),
    companions=(Companion("cutlass", install=False, path_variable="CUTLASS_PATH"), Companion("transformers")),
    phases=(
        Phase(
            "parallel",
            targets=("unit/",),
            workers=8,
            forked=True,
            arguments=ARGUMENTS,
            check_versions=("torch", "cuda"),
            ignores=IGNORES,
        ),
        # Not forked: CUDA fails under it in these tests, and upstream has dropped it too.
        Phase(
            "sequential",
            targets=("unit/",),
            marker="sequential",
            arguments=ARGUMENTS,
            check_versions=("torch", "cuda"),
            ignores=(*IGNORES, EVOFORMER),
        ),
    ),
)
