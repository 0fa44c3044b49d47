from dsci.model.job import Build, Companion, Ignore, Job, NativeBuild, Needs, Phase, Stack
from dsci.model.presets import DAILY, DOCUMENTATION, INFERENCE_V2
from dsci.model.workflow import PathFilter, Triggers, Workflow

APEX = NativeBuild(
    modules=("apex_C", "amp_C", "fused_layer_norm_cuda"),
    variables=(("APEX_CPP_EXT", "1"), ("APEX_CUDA_EXT", "1")),
    arguments=("--cpp_ext", "--cuda_ext"),
)
# What pretrain_gpt.py imports at both pinned commits.
MEGATRON_IMPORTS = (
    "deepspeed.accelerator.real_accelerator",
    "deepspeed.checkpoint",
    "deepspeed.compression.compress",
    "deepspeed.moe.layer",
    "deepspeed.ops.op_builder.builder",
    "deepspeed.pipe",
    "deepspeed.runtime.activation_checkpointing.checkpointing",
    "deepspeed.runtime.data_pipeline.data_routing.helper",
    "deepspeed.runtime.utils",
    "deepspeed.runtime.zero",
)
REPORTING = ("--color=yes", "--durations=0", "--verbose", "-rF")
EIGHT_RANKS = "needs 8 ranks, started by torchrun"
BROKEN_FIXTURES = "needs the fixtures of Megatron's own conftest.py, which fails on import"

JOB = Job(
    name="nv_megatron",
    summary="Run Megatron-DeepSpeed's tests, with apex, on NVIDIA GPUs.",
    workflow=Workflow(
        name="nv-megatron",
        triggers=Triggers(
            pull_request=PathFilter(paths_ignore=(*DOCUMENTATION, *INFERENCE_V2)),
            merge_queue=("master",),
            schedule=DAILY,
        ),
        runner=("self-hosted", "nvidia", "cu116", "v100"),
        cache_downloads=True,
    ),
    stacks=(
        # 0.19.7 removed deepspeed.compression.compress, and 0.16.1 added deepspeed.sequence.fpdt_layer.
        # Megatron imports both.
        Stack("current", pins="nv_megatron", deepspeed="0.19.6", serves=">=0.16.1"),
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
    needs=Needs(accelerator="cuda", programs=("make",)),
    default_variables=(
        ("HF_HOME", "{data}/huggingface"),
        ("HF_DATASETS_CACHE", "{data}/datasets"),
        ("TEST_DATA_DIR", "{data}/tests"),
    ),
    diagnostics=(("nvcc", "--version"), ("nvidia-smi",)),
    build=Build(extras=("dev",)),
    companions=(
        Companion("apex", native=APEX, submodules=False),
        Companion("megatron", imports=MEGATRON_IMPORTS),
    ),
    phases=(
        Phase(
            "megatron",
            project="megatron",
            targets=("./",),
            arguments=("--maxfail=100", *REPORTING),
            added_tests="nv_megatron_tests/one_rank",
            ignores=(
                Ignore("functional_tests", "reads the logs of Slurm jobs from LOGS_DIR"),
                Ignore("models", BROKEN_FIXTURES),
                Ignore("transformer", BROKEN_FIXTURES),
                Ignore("pipeline_parallel", "imports tests.test_utilities, which does not exist"),
                Ignore("unit_tests/tensor_parallel/test_cross_entropy.py", EIGHT_RANKS),
                Ignore("unit_tests/tensor_parallel/test_data.py", EIGHT_RANKS),
                Ignore("unit_tests/tensor_parallel/test_mappings.py", EIGHT_RANKS),
            ),
        ),
        # Without the checkpoint, none of Megatron's own tests starts a DeepSpeed engine.
        Phase(
            "tiny_gpt",
            project="megatron",
            folder="tiny_gpt",
            targets=("./",),
            arguments=REPORTING,
            added_tests="nv_megatron_tests/tiny_gpt",
        ),
    ),
)
