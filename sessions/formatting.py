from dsci.model.job import Job, RunCommand, Stack
from dsci.model.presets import EVERY_CHANGE
from dsci.model.workflow import Workflow

JOB = Job(
    name="formatting",
    summary="Run DeepSpeed's pre-commit hooks on a copy of all its files.",
    workflow=Workflow(
        name="formatting",
        title="Formatting",
        check="formatting / formatting checks",
        triggers=EVERY_CHANGE,
        runner=("ubuntu-22.04",),
    ),
    stacks=(Stack("current", pins="formatting", deepspeed="0.20.4"),),
    # A SKIP in the user's shell would leave hooks out.
    variables=(("SKIP", ""), ("PRE_COMMIT_HOME", "{data}/pre-commit")),
    actions=(
        RunCommand(
            "pre_commit",
            ("pre-commit", "run", "--all-files"),
            needs_git=True,
            for_files=("pre-commit", "run", "--files"),
            unready_status=3,
        ),
    ),
)
