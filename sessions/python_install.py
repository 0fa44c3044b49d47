from dsci.model.job import Job, Stack
from dsci.model.workflow import PathFilter, Triggers, Workflow

JOB = Job(
    name="python_install",
    summary="Install DeepSpeed with no ops and run ds_report, on each Python.",
    workflow=Workflow(
        name="python",
        triggers=Triggers(
            manual=True,
            pull_request=PathFilter(paths_ignore=("docs/**", "blogs/**")),
            merge_queue=("master",),
            schedule="0 0 * * *",
        ),
        runner=("ubuntu-24.04",),
    ),
    stacks=(Stack("current", pins="build", deepspeed="0.20.3"),),
    python_matrix=("3.10", "3.11", "3.12"),
)
