from dataclasses import replace

from dsci.catalog import packaged_job
from dsci.model.job import Ignore
from dsci.model.presets import LATEST_TRANSFORMERS, MULTI_RANK_ONLY, version_inputs
from dsci.model.workflow import Triggers, Workflow

ONE_RANK = packaged_job("cpu_torch_latest")
PARALLEL, SEQUENTIAL = (replace(phase, arguments=MULTI_RANK_ONLY) for phase in ONE_RANK.all_phases)
INPUTS = version_inputs(("2.10.0", "2.14.0"), default="2.14.0", build="cpu")

JOB = replace(
    ONE_RANK,
    name="cpu_torch_multi_latest",
    summary="Run the tests with two to four ranks on the CPU, apart from v1's.",
    workflow=Workflow(
        name="cpu-torch-multi-latest",
        check="cpu-torch-multi-latest / unit tests",
        triggers=Triggers(
            manual=True, inputs=INPUTS, schedule="0 4 * * *", scheduled_options=LATEST_TRANSFORMERS
        ),
        runner=("ubuntu-24.04",),
        system_packages=("numactl", "pdsh"),
        timeout_minutes=200,
    ),
    ranks=4,
    variables=(("DS_DISABLE_REUSE_DIST_ENV", "1"),),
    phases=(
        replace(PARALLEL, ignores=(Ignore("unit/v1", "cpu_torch_latest_v1_multirank runs it"),)),
        # In a tree from before DeepSpeed 0.20, none of these is known to pass on a CPU.
        replace(SEQUENTIAL, may_only_skip=True),
    ),
)
