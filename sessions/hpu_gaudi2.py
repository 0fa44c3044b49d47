from dsci.model.job import Build, Companion, Job, Needs, Phase, Pick, Stack
from dsci.model.presets import LATEST_TRANSFORMERS, RUNTIME_CORE, nightly
from dsci.model.workflow import Container, Workflow

PATHS = (
    "accelerator/hpu_accelerator.py",
    "op_builder/hpu/**",
    *RUNTIME_CORE,
    "deepspeed/inference/engine.py",
    *(
        f"deepspeed/module_inject/{name}.py"
        for name in ("auto_tp", "replace_module", "load_checkpoint", "inject")
    ),
    "deepspeed/ops/transformer/**",
    "deepspeed/ops/adam/**",
)
WHOLE_FILES = """
    accelerator activation_checkpointing activation_checkpointing_non_reentrant autotuning
    coalesced_collectives compression csr data dist ds_arguments ds_config_model elastic get_optim_files
    groups ignore_unused_parameters moe_tp monitor multinode_runner mup_optimizers partition
    partition_balanced pipe_module pipe_schedule reshape_checkpoint run runtime_utils shared_weights sparse
    tag_validation topology zero_config zero_context_ancestry zero_dynamic_class zero_nesting_init zeropp
"""
PICKS = (
    *(Pick(f"test_{name}.py") for name in WHOLE_FILES.split()),
    Pick("test_adamw.py", "TestAdamConfigs"),
    Pick("test_bf16.py", "TestZeroDtypeCocktail"),
    Pick("test_ctx.py", "TestEngine"),
    Pick("test_ds_config_dict.py", "TestBasicConfig or TestBatchConfig"),
    Pick("test_ds_initialize.py", "TestClientOptimizer or TestClientLrScheduler"),
    Pick("test_flops_profiler.py", "test_flops_profiler_in_inference"),
    Pick("test_fp16.py", "TestZeroEmptyGrad or TestZeroAllowUntestedOptimizer"),
    Pick("test_latest_checkpoint.py", "test_missing_latest"),
    Pick("test_linear.py", "TestLoRALinear or TestBasicLinear"),
    Pick("test_pld.py", "test_pld_schedule"),
    Pick("test_zero.py", "TestZero3ParamPartitioningLargeParam"),
    Pick("test_zero_context.py", "not TestSerialContext"),
    Pick("test_zero_optimizer.py", "TestSaveTensorClone or TestZeRONonDistributed"),
)

JOB = Job(
    name="hpu_gaudi2",
    summary="Run the quick unit tests that Intel Gaudi 2 supports.",
    workflow=Workflow(
        name="hpu-gaudi2",
        check="hpu-gaudi2 / unit tests",
        triggers=nightly("hpu-gaudi2", *PATHS, scheduled_options=LATEST_TRANSFORMERS),
        runner=("self-hosted", "intel", "gaudi2"),
        container=Container(
            "vault.habana.ai/gaudi-docker/1.21.0/ubuntu22.04/habanalabs/pytorch-installer-2.6.0:latest",
            ports=(80,),
            options=(
                "--runtime=habana",
                "-e HABANA_VISIBLE_DEVICES=all",
                "-e OMPI_MCA_btl_vader_single_copy_mechanism=none",
                "--cap-add=sys_nice",
            ),
        ),
    ),
    stacks=(
        Stack("current", "image_torch_2.6", "0.20.4", image_torch="2.6", rehearsal_pins="image_torch_2.6"),
    ),
    needs=Needs(accelerator="hpu"),
    variables=(("PT_HPU_LAZY_MODE", "0"), ("TORCHINDUCTOR_COMPILE_THREADS", "1")),
    diagnostics=(("ldd", "--version"), ("hl-smi", "-L")),
    build=Build(extras=("dev", "autotuning")),
    companions=(Companion("transformers"),),
    phases=(Phase("unit", targets=("unit/",), picks=PICKS, arguments=("--verbose",)),),
)
