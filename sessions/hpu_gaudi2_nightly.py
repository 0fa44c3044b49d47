from dataclasses import replace

from dsci.catalog import packaged_job
from dsci.model.job import Pick
from dsci.model.presets import LATEST_TRANSFORMERS, nightly

QUICK = packaged_job("hpu_gaudi2")
FILES = """
    adamw autotp_training bf16 ds_config_dict dynamic_loss_scale latest_checkpoint moe_checkpoint
    multi_output_model other_optimizer pipe pipeline ulysses universal_checkpoint zero_context_return
    zero_leaf_module zero_offloadpp zero_tiled
"""

JOB = replace(
    QUICK,
    name="hpu_gaudi2_nightly",
    summary="Run the slow unit tests that Intel Gaudi 2 supports.",
    workflow=replace(
        QUICK.workflow,
        name="hpu-gaudi2-nightly",
        check="hpu-gaudi2-nightly / unit tests",
        triggers=nightly("hpu-gaudi2-nightly", scheduled_options=LATEST_TRANSFORMERS),
    ),
    phases=(replace(QUICK.all_phases[0], picks=tuple(Pick(f"test_{name}.py") for name in FILES.split())),),
)
