from dsci.model.job import Build, Companion, Job, Needs, Phase, Stack
from dsci.model.workflow import PathFilter, PathsGate, Triggers, Workflow

JOB = Job(
    name="cpu_torch_latest",
    summary="Run the unit suite on the CPU.",
    workflow=Workflow(
        name="cpu-torch-latest",
        triggers=Triggers(
            manual=True, pull_request=PathFilter(), merge_queue=("master",), schedule="0 0 * * *"
        ),
        gate=PathsGate(
            ignore=("docs/**", "blogs/**"),
            ignore_on_pull_requests=("deepspeed/inference/v2/**", "tests/unit/inference/v2/**"),
        ),
        runner=("ubuntu-24.04",),
        system_packages=("numactl", "pdsh"),
    ),
    stacks=(Stack("current", pins="cpu_torch_latest", deepspeed="0.20.3"),),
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
