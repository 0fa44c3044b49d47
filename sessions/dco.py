from dsci.model.job import CheckSignOffs, Job, Stack
from dsci.model.workflow import PathFilter, Triggers, Workflow

JOB = Job(
    name="dco",
    summary="Check that each of the branch's commits is signed off.",
    workflow=Workflow(
        name="dco",
        title="DCO / required",
        check="DCO / required",
        triggers=Triggers(pull_request=PathFilter(branches=("master",)), merge_queue=("master",)),
        runner=("ubuntu-latest",),
        permissions=(("checks", "read"), ("contents", "read"), ("pull-requests", "read")),
        checkout_history=True,
        variables=(("GITHUB_TOKEN", "${{ github.token }}"),),
    ),
    stacks=(Stack("current", pins="none", deepspeed="0.20.4"),),
    actions=(CheckSignOffs(base="master"),),
)
