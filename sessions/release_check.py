from dsci.model.job import CheckReleaseTag, Job, Stack
from dsci.model.workflow import Triggers, Workflow

JOB = Job(
    name="release_check",
    summary="Check that the release's tag matches version.txt.",
    workflow=Workflow(
        name="release",
        triggers=Triggers(),
        runner=("ubuntu-24.04",),
        kept_because="it publishes the release, with its secrets",
    ),
    stacks=(Stack("current", pins="none", deepspeed="0.20.4"),),
    actions=(CheckReleaseTag(),),
)
