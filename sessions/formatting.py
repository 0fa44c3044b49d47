from dsci.model.job import Job, RunCommand, Stack
from dsci.model.presets import EVERY_CHANGE
from dsci.model.workflow import Workflow

README_CHECK = "scripts/check-readme.py"
FETCHER_TESTS = "ci/test_tests_fetcher.py"

JOB = Job(
    name="formatting",
    summary="Run DeepSpeed's pre-commit hooks and check scripts on a copy of all its files.",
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
        RunCommand("readme", ("python", README_CHECK), only_with=README_CHECK),
        RunCommand("tests_fetcher", ("python", FETCHER_TESTS), only_with=FETCHER_TESTS),
    ),
)
