from dataclasses import replace

from dsci.model.job import Build, Companion, Job, Needs, Phase, Stack
from dsci.model.presets import CODE_GATE, EVERY_CHANGE, LATEST_TRANSFORMERS, version_inputs
from dsci.model.workflow import Workflow

INPUTS = version_inputs(("2.7.1", "2.8.0", "2.9.1", "2.10.0", "2.14.0"), default="2.14.0", build="cpu")

JOB = Job(
    name="cpu_torch_latest",
    summary="Run the unit suite on the CPU.",
    workflow=Workflow(
        name="cpu-torch-latest",
        check="cpu-torch-latest / unit tests",
        triggers=replace(EVERY_CHANGE, inputs=INPUTS, scheduled_options=LATEST_TRANSFORMERS),
        gate=CODE_GATE,
        runner=("ubuntu-24.04",),
        system_packages=("numactl", "pdsh"),
        records_use=True,
        map_options=("--ranks", "4"),
    ),
    stacks=(
        Stack("current", pins="cpu_torch_latest", deepspeed="0.20.4"),
        Stack("torch-2.10", pins="cpu_torch_2.10", deepspeed="0.20.4"),
    ),
    needs=Needs(programs=("numactl", "pdsh")),
    build=Build(
        extras=("dev", "autotuning"),
        jit_ops=("deepspeed_shm_comm", "cpu_adam", "fused_adam", "pin_memory"),
        # Upstream's runner removes it, and so skips the tests of async_io.
        libaio=False,
    ),
    companions=(Companion("transformers"),),
    phases=(
        Phase("parallel", targets=("unit/",), workers=4, forked=True, check_versions=("torch",)),
        Phase("sequential", targets=("unit/",), marker="sequential", forked=True, check_versions=("torch",)),
    ),
)
