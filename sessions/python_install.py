from dsci.model.job import Job, Stack
from dsci.model.presets import DOCUMENTATION, EVERY_CHANGE
from dsci.model.workflow import Container, PathsGate, Workflow

JOB = Job(
    name="python_install",
    summary="Install DeepSpeed with no ops and run ds_report, on each Python.",
    workflow=Workflow(
        name="python",
        check="python / install smoke (Python {python})",
        triggers=EVERY_CHANGE,
        gate=PathsGate(ignore=DOCUMENTATION),
        runner=("ubuntu-24.04",),
        container=Container("python:{python}-slim"),
        split_pythons=True,
    ),
    stacks=(Stack("current", pins="build_torch_2.14", deepspeed="0.20.4"),),
    python_matrix=("3.10", "3.11", "3.12"),
)
