from dsci.model.job import Build, Companion, Job, KnownFailure, MultiDeviceTest, Needs, Phase, Stack
from dsci.model.workflow import Container, Input, PathFilter, Triggers, Workflow

REPORTING = ("--color=yes", "--durations=0", "--verbose", "-rF")
MOE_GEMM = KnownFailure(
    message="[FT Error][MoE][GEMM Dispatch] Arch unsupported for MoE GEMM",
    capability="9.0",
    reason="deepspeed-kernels has no MoE GEMM for compute capability 9.0",
)

JOB = Job(
    name="nv_a6000",
    summary="Test inference v2 and MII on an NVIDIA GPU.",
    workflow=Workflow(
        name="nv-a6000",
        check="nv-a6000 / inference and MII tests",
        triggers=Triggers(
            manual=True,
            inputs=(
                Input(
                    "mii_branch", "--mii-branch", "DeepSpeed-MII ref; empty means the pinned commit", "main"
                ),
            ),
            pull_request=PathFilter(
                paths=(
                    "accelerator/cuda_accelerator.py",
                    "deepspeed/inference/v2/**",
                    "tests/unit/inference/v2/**",
                    ".github/workflows/nv-a6000.yml",
                )
            ),
        ),
        runner=("self-hosted", "nvidia", "a6000"),
        container=Container(
            "nvcr.io/nvidia/pytorch:25.01-py3", ports=(80,), options=("--gpus all", "--shm-size 8G")
        ),
    ),
    stacks=(
        Stack("current", pins="nv_a6000", deepspeed="0.20.4"),
        Stack(
            "original",
            pins="nv_a6000-original",
            deepspeed="0.15.3",
            serves="<0.18.9",
            as_of="2024-10-22",
            image="nvcr.io/nvidia/pytorch:23.03-py3",
            image_torch="2.0",
            overrides=("docutils==0.18.1",),
        ),
    ),
    needs=Needs(accelerator="cuda", shared_memory_gib=8),
    diagnostics=(("ldd", "--version"), ("nvcc", "--version"), ("nvidia-smi",)),
    build=Build(
        extras=("dev", "1bit", "autotuning", "inf"),
        jit_ops=("inference_core_ops", "ragged_device_ops", "ragged_ops", "cutlass_ops"),
    ),
    companions=(Companion("transformers"), Companion("mii", extras=("dev",))),
    phases=(
        *(
            Phase(
                marker,
                targets=("unit/",),
                marker=marker,
                arguments=REPORTING,
                check_versions=("torch", "cuda"),
                known_failures=(MOE_GEMM,),
            )
            for marker in ("inference_v2", "inference_v2_ops")
        ),
        Phase(
            "mii",
            project="mii",
            targets=("./",),
            # A test gives its server one second to exit, and the next test needs the same ports.
            arguments=(*REPORTING, "-p", "dsci_payload.testing.await_servers"),
            # Mixtral needs that kernel too.
            known_failures=(MOE_GEMM,),
            multi_device_tests=(MultiDeviceTest("test_multi_gpu"), MultiDeviceTest("test_multi_replica")),
        ),
    ),
    # MII's tests download models.
    test_timeout=1800,
)
