from dataclasses import replace

from dsci.catalog import packaged_job
from dsci.model.presets import INFERENCE_V2, MODAL_LAUNCHER
from dsci.model.workflow import Container, PathFilter, Triggers, Workflow

PATHS = (
    *("accelerator/**", "ci/**", "csrc/**", "deepspeed/**", "op_builder/**", "requirements/**"),
    *("tests/unit/**", ".github/workflows/modal*.yml"),
    *(f"!{path}" for path in INFERENCE_V2),
)

JOB = replace(
    packaged_job("aws_accelerate"),
    name="modal_accelerate",
    summary="Run accelerate's tests of DeepSpeed as Modal does, on any NVIDIA GPU.",
    workflow=Workflow(
        name="modal-accelerate",
        triggers=Triggers(
            manual=True, pull_request=PathFilter(PATHS, branches=("master",)), push=("master",)
        ),
        runner=("ubuntu-latest",),
        container=Container("pytorch/pytorch:2.9.1-cuda12.8-cudnn9-devel", options=("--gpus all",)),
        kept_because=MODAL_LAUNCHER,
    ),
)
