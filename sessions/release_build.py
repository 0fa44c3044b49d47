from dsci.catalog import packaged_job
from dsci.model.job import BuildSdist, Job, Stack

JOB = Job(
    name="release_build",
    summary="Build the release's sdist. It publishes nothing.",
    workflow=packaged_job("release_check").workflow,
    stacks=(Stack("current", pins="no_torch", deepspeed="0.20.4"),),
    # A blank build string keeps the commit out of the version.
    actions=(BuildSdist(variables=(("DS_BUILD_STRING", " "),), without=("torch",), is_release=True),),
)
