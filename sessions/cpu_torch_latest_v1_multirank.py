from dataclasses import replace

from dsci.catalog import packaged_job
from dsci.model.presets import CODE_GATE, EVERY_CHANGE, MULTI_RANK_ONLY, version_inputs
from dsci.model.workflow import Workflow

ONE_RANK = packaged_job("cpu_torch_latest")
INPUTS = version_inputs(("2.10.0", "2.14.0"), default="2.14.0", build="cpu")

JOB = replace(
    ONE_RANK,
    name="cpu_torch_latest_v1_multirank",
    summary="Run the v1 tests with two to four ranks on the CPU.",
    workflow=Workflow(
        name="cpu-torch-latest-v1-multirank",
        check="cpu-torch-latest-v1-multirank / unit tests",
        triggers=replace(EVERY_CHANGE, inputs=INPUTS, schedule=""),
        gate=CODE_GATE,
        runner=("ubuntu-24.04",),
        system_packages=("numactl", "pdsh"),
        timeout_minutes=150,
    ),
    ranks=4,
    phases=(replace(ONE_RANK.all_phases[0], targets=("unit/v1/",), arguments=MULTI_RANK_ONLY),),
)
