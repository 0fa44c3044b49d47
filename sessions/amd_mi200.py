from dsci.model.job import Build, Companion, Job, Needs, Phase, Stack
from dsci.model.presets import nightly
from dsci.model.workflow import Workflow

ARGUMENTS = ("--maxfail=100", "--color=yes", "--durations=0", "--verbose", "-rF")

JOB = Job(
    name="amd_mi200",
    summary="Run the whole unit suite on AMD GPUs.",
    workflow=Workflow(
        name="amd-mi200",
        check="amd-mi200 / AMD MI200 tests",
        # Not with transformers' head, as upstream's is: that no longer works with this torch.
        triggers=nightly("amd-mi200", "requirements/**"),
        runner=("self-hosted", "amd", "mi200"),
    ),
    stacks=(
        Stack(
            "current",
            pins="amd_mi200",
            deepspeed="0.20.4",
            pythons=("3.10", "3.11", "3.12"),
            as_of="2026-12-23",
            torch_index="rocm6.0",
            rehearsal_pins="amd_mi200",
        ),
    ),
    needs=Needs(accelerator="rocm", programs=("hipcc",)),
    default_variables=(
        ("HF_HOME", "{data}/huggingface"),
        ("HF_DATASETS_CACHE", "{data}/datasets"),
        ("TEST_DATA_DIR", "{data}/tests"),
    ),
    diagnostics=(("rocm-smi", "--showhw"), ("hipcc", "--version")),
    # Upstream's runner removes libaio, and so skips the tests of async_io.
    build=Build(extras=("dev", "1bit", "autotuning"), libaio=False),
    companions=(Companion("transformers"),),
    phases=(
        Phase("parallel", targets=("unit/",), workers=4, arguments=ARGUMENTS),
        Phase("sequential", targets=("unit/",), marker="sequential", arguments=ARGUMENTS),
    ),
)
