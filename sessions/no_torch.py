from dsci.model.job import BuildSdist, Job, Stack
from dsci.model.presets import nightly
from dsci.model.workflow import Workflow

JOB = Job(
    name="no_torch",
    summary="Build DeepSpeed's sdist where there is no torch.",
    workflow=Workflow(
        name="no-torch",
        check="no-torch / source distribution build",
        triggers=nightly("no-torch", "accelerator/**", "op_builder/**"),
        runner=("ubuntu-24.04",),
    ),
    stacks=(Stack("current", pins="no_torch", deepspeed="0.20.4"),),
    # A blank build string keeps the commit out of the version, as in a release.
    actions=(BuildSdist(variables=(("DS_BUILD_STRING", " "),), without=("torch",)),),
)
