from dsci.model.job import Build, Job, Needs, Phase, RunCommand, Stack
from dsci.model.presets import nightly
from dsci.model.workflow import Container, Workflow

# The image has flash-attn. Without it the tests that need it would only skip.
IMPORT = "from flash_attn.flash_attn_interface import _flash_attn_backward, _flash_attn_forward"
# Before DeepSpeed 0.20, and since.
TESTS = ("tests/unit/sequence_parallelism/**", "tests/unit/v1/sequence_parallelism/**")

JOB = Job(
    name="nv_flash_attn",
    summary="Test sequence parallelism with FlashAttention, on two or four NVIDIA GPUs.",
    workflow=Workflow(
        name="nv-flash-attn",
        check="nv-flash-attn / sequence parallelism tests",
        triggers=nightly("nv-flash-attn", "deepspeed/sequence/**", *TESTS),
        runner=("self-hosted", "nvidia", "a6000"),
        container=Container(
            "nvcr.io/nvidia/pytorch:24.12-py3", ports=(80,), options=("--gpus all", "--shm-size 8G")
        ),
    ),
    stacks=(
        Stack("current", "image_torch_2.6", "0.20.4", image_torch="2.6", rehearsal_pins="image_torch_2.6"),
    ),
    needs=Needs(accelerator="cuda", devices=4, shared_memory_gib=8),
    diagnostics=(("ldd", "--version"), ("nvcc", "--version"), ("nvidia-smi",)),
    build=Build(extras=("dev",)),
    actions=(RunCommand("flash_attn", ("python", "-c", IMPORT), needs_deepspeed=True, needs_device=True),),
    phases=(
        Phase(
            "ulysses",
            targets=("unit/sequence_parallelism/test_ulysses.py",),
            arguments=("--color=yes", "--durations=0", "--verbose", "-rF"),
            check_versions=("torch", "cuda"),
        ),
    ),
)
