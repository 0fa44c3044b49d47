"""Replaces Megatron-DeepSpeed's conftest.py, which asks for its rank before there is a process group."""

from __future__ import annotations

import os
import socket

import pytest
import torch

NEED_EIGHT_RANKS = (
    "test_gather_split_1d_tensor",
    "test_initialize__and_destroy_model_parallel",
    "test_model_parallel_cuda_manual_seed",
    "test_pipeline_parallel_initializations",
    "test_split_tensor_into_1d_equal_chunks",
)
NEED_A_GPU = ("test_checkpoint", "test_cuda_rng_states_tracker", "test_moe_megatron")


def pytest_configure() -> None:
    # The tests' own port, 6000, would be shared by two runs on one machine.
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        free_port = listener.getsockname()[1]
    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(free_port), LOCAL_RANK="0")
    # Older commits start a process group with a rank for each visible GPU, and would wait for the others.
    os.environ["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0]


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    for item in items:
        if reason := skip_reason(item.name.partition("[")[0]):
            item.add_marker(pytest.mark.skip(reason=reason))


def skip_reason(test: str) -> str:
    if test in NEED_EIGHT_RANKS:
        return "needs 8 ranks, started by torchrun"
    if test in NEED_A_GPU and not torch.cuda.is_available():
        return "needs a GPU"
    if test == "test_global_memory_buffer":
        return "compares two uninitialised tensors, so it passes only by chance"
    if test == "test_moe_megatron" and not os.environ.get("MEGATRON_CKPT_DIR"):
        return "needs MEGATRON_CKPT_DIR, with gpt2-vocab.json, gpt2-merges.txt and checkpoints/gpt2_345m"
    return ""
