from dsci.model.job import Build, Companion, Job, Needs, Phase, Stack
from dsci.model.presets import nightly
from dsci.model.workflow import Container, Workflow

DEVICES = ("/dev/davinci4", "/dev/davinci_manager", "/dev/devmm_svm", "/dev/hisi_hdc")
MOUNTS = (
    "/usr/local/dcmi",
    "/usr/local/bin/npu-smi",
    "/usr/local/Ascend/driver/lib64/",
    "/usr/local/Ascend/driver/version.info",
    "/etc/ascend_install.info",
)
TARGETS = (
    "accelerator",
    "autotuning",
    "checkpoint/test_reshape_checkpoint.py",
    "checkpoint/test_moe_checkpoint.py",
    "checkpoint/test_shared_weights.py",
    "launcher/test_ds_arguments.py",
    "launcher/test_run.py",
    "model_parallelism",
    "moe/test_moe_tp.py",
    "monitor",
    "utils",
    "runtime/activation_checkpointing",
    "runtime/utils",
    "runtime/test_ds_config_model.py",
    "runtime/test_autocast.py",
    "runtime/test_data.py",
    "runtime/test_runtime_utils.py",
    "runtime/pipe/test_pipe_schedule.py",
    "runtime/zero/test_zero_config.py",
    "runtime/zero/test_zero_tiled.py",
    "runtime/zero/test_zeropp.py",
    "runtime/zero/test_zero_dynamic_class.py",
)

JOB = Job(
    name="ascend_npu",
    summary="Run the unit tests that Huawei Ascend NPUs support.",
    workflow=Workflow(
        name="huawei-ascend-npu",
        triggers=nightly("huawei-ascend-npu", "requirements/**"),
        permissions=(("contents", "read"), ("issues", "write")),
        runner=("self-hosted", "ascend", "npu"),
        container=Container(
            "ascendai/cann",
            ports=(80,),
            volumes=tuple(f"{path}:{path}" for path in MOUNTS),
            # Without upstream's --network and --entrypoint: GitHub's runner sets both itself.
            options=(
                "--name deepspeed_unit-tests",
                *(f"--device {device}" for device in DEVICES),
                "--shm-size 20g",
            ),
        ),
    ),
    stacks=(
        # transformers imports torch_npu if it is installed, and that fails without CANN.
        Stack("current", pins="ascend_npu", deepspeed="0.20.4", rehearsal_without=("torch-npu",)),
        Stack(
            "original",
            pins="ascend_npu-original",
            deepspeed="0.16.2",
            pythons=("3.10",),
            serves="<0.18.9",
            as_of="2024-12-18",
        ),
    ),
    needs=Needs(
        accelerator="npu",
        shared_memory_gib=20,
        profile_variables=("ASCEND", "ATB_", "TOOLCHAIN_HOME", "PATH", "LD_LIBRARY_PATH", "PYTHONPATH"),
    ),
    diagnostics=(("npu-smi", "info"),),
    build=Build(extras=("dev", "1bit", "autotuning", "inf"), without=("deepspeed-kernels",)),
    companions=(Companion("transformers"),),
    phases=(Phase("unit", folder="tests/unit", targets=TARGETS, arguments=("--verbose",)),),
)
