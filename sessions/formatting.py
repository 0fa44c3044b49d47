from dsci.model.job import Job, RunCommand, Stack
from dsci.model.workflow import PathFilter, Triggers, Workflow

JOB = Job(
    name="formatting",
    summary="Run DeepSpeed's pre-commit hooks on a copy of all its files.",
    workflow=Workflow(
        name="formatting",
        triggers=Triggers(
            manual=True, pull_request=PathFilter(), merge_queue=("master",), schedule="0 0 * * *"
        ),
        runner=("ubuntu-22.04",),
    ),
    stacks=(Stack("current", pins="formatting", deepspeed="0.20.3"),),
    # A SKIP in the user's shell would leave hooks out.
    variables=(("SKIP", ""), ("PRE_COMMIT_HOME", "{data}/pre-commit")),
    actions=(RunCommand("pre_commit", ("pre-commit", "run", "--all-files"), needs_git=True),),
)
