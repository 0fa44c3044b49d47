from dsci.model.job import Build, Companion, DataFolder, Job, NativeBuild, Needs, Phase, Stack
from dsci.model.workflow import PathFilter, Triggers, Workflow

APEX = NativeBuild(
    modules=("apex_C", "amp_C", "fused_layer_norm_cuda"),
    variables=(("APEX_CPP_EXT", "1"), ("APEX_CUDA_EXT", "1")),
    arguments=("--cpp_ext", "--cuda_ext"),
)

JOB = Job(
    name="nv_megatron",
    summary="Run Megatron-DeepSpeed's tests, with apex, on NVIDIA GPUs.",
    workflow=Workflow(
        name="nv-megatron",
        triggers=Triggers(
            pull_request=PathFilter(
                paths_ignore=(
                    "docs/**",
                    "blogs/**",
                    "deepspeed/inference/v2/**",
                    "tests/unit/inference/v2/**",
                )
            ),
            merge_queue=("master",),
            schedule="0 0 * * *",
        ),
        runner=("self-hosted", "nvidia", "cu116", "v100"),
        cache_downloads=True,
    ),
    stacks=(
        Stack("current", pins="nv_megatron", deepspeed="0.20.3"),
        Stack(
            "original",
            pins="nv_megatron-original",
            deepspeed="0.12.4",
            pythons=("3.10",),
            serves="<0.18.9",
            as_of="2023-12-01",
            torch_index="cu116",
        ),
    ),
    needs=Needs(
        accelerator="cuda",
        data=(
            DataFolder("MEGATRON_CKPT_DIR", ("gpt2-vocab.json", "gpt2-merges.txt", "checkpoints/gpt2_345m")),
        ),
    ),
    default_variables=(
        ("HF_HOME", "{data}/huggingface"),
        ("HF_DATASETS_CACHE", "{data}/datasets"),
        ("TEST_DATA_DIR", "{data}/tests"),
    ),
    diagnostics=(("nvcc", "--version"), ("nvidia-smi",)),
    build=Build(extras=("dev",)),
    companions=(Companion("apex", native=APEX), Companion("megatron")),
    phases=(
        Phase(
            "megatron",
            project="megatron",
            targets=("./",),
            arguments=("--maxfail=100", "--color=yes", "--durations=0", "--verbose", "-rF"),
        ),
    ),
)
