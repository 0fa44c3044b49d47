from dataclasses import replace

from dsci.catalog import packaged_job
from dsci.model.job import Companion, Needs, Stack
from dsci.model.presets import CHANGES_TO_MASTER, CODE_GATE, MODAL_LAUNCHER
from dsci.model.workflow import Container, Workflow

AWS = packaged_job("aws_torch_latest")

JOB = replace(
    AWS,
    name="modal_torch_latest",
    summary="Run the v1 tests with torch 2.10 as Modal does, on any NVIDIA GPUs.",
    workflow=Workflow(
        name="modal-torch-latest",
        triggers=CHANGES_TO_MASTER,
        gate=CODE_GATE,
        runner=("ubuntu-latest",),
        container=Container(
            "pytorch/pytorch:2.10.0-cuda12.8-cudnn9-devel", options=("--gpus all", "--shm-size 8G")
        ),
        kept_because=MODAL_LAUNCHER,
    ),
    stacks=(Stack("current", pins="aws_torch_latest_full", deepspeed="0.20.4"),),
    needs=Needs(accelerator="cuda", devices=2),
    companions=(Companion("transformers"),),
    phases=tuple(replace(phase, forked=False) for phase in AWS.all_phases),
)
