from dsci.model.job import Build, Job, Stack
from dsci.model.presets import CODE_GATE, EVERY_CHANGE
from dsci.model.workflow import Container, Workflow

JOB = Job(
    name="precompile_ops",
    summary="Build DeepSpeed's ops ahead of time and verify them. Needs no GPU.",
    workflow=Workflow(
        name="nv-pre-compile-ops",
        check="nv-pre-compile-ops / precompile ops",
        triggers=EVERY_CHANGE,
        gate=CODE_GATE,
        runner=("ubuntu-24.04",),
        container=Container("nvidia/cuda:12.6.3-devel-ubuntu22.04"),
    ),
    stacks=(
        # The last torch for CUDA 12, which the workflow's image has, and which still compiles for 7.0.
        Stack("current", pins="build", deepspeed="0.20.4"),
        Stack("torch-2.14", pins="build_torch_2.14", deepspeed="0.20.4"),
        Stack("original", pins="build", deepspeed="0.20.3", as_of="2026-12-11", torch_index="cu126"),
    ),
    build=Build(
        target="cuda",
        all_ops=True,
        architectures=("7.0", "7.5", "8.0", "8.6", "8.9", "9.0"),
        disabled=(
            "DS_BUILD_FP_QUANTIZER",
            "DS_BUILD_CUTLASS_OPS",
            "DS_BUILD_GDS",
            "DS_BUILD_RAGGED_DEVICE_OPS",
            "DS_BUILD_EVOFORMER_ATTN",
            "DS_BUILD_DEEP_COMPILE",
            # Only releases before 0.20 have this op, and it needs torch 1.
            "DS_BUILD_SPARSE_ATTN",
        ),
    ),
)
