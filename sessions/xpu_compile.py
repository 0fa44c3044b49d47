from dataclasses import replace

from dsci.catalog import packaged_job
from dsci.model.job import RunCommand
from dsci.model.presets import nightly

UNIT = packaged_job("xpu_max1100")

JOB = replace(
    UNIT,
    name="xpu_compile",
    summary="Count torch.compile's graph breaks under ZeRO 3 and 2, on Intel GPUs.",
    workflow=replace(
        UNIT.workflow,
        name="xpu-compile",
        check="xpu-compile / compile tests",
        triggers=nightly("xpu-compile"),
    ),
    variables=(("FI_HMEM", "system"),),
    default_variables=(("ZE_AFFINITY_MASK", "0,1"),),
    phases=(),
    actions=tuple(
        RunCommand(
            f"zero{stage}_graph_breaks",
            ("deepspeed", "test_compile.py", "--deepspeed_config", f"ds_config_z{stage}.json"),
            folder="tests/torch_compile",
            needs_deepspeed=True,
            open_files=1_048_575,
            table_tag="dynamo_output",
        )
        for stage in (3, 2)
    ),
)
