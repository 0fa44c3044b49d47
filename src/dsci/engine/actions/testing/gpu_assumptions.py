"""The places where the multi-rank tests of DeepSpeed 0.19 assume a GPU. Upstream never ran those on a CPU.

A rule names the exception and the very statement that raised it, so any other fault in the same test is red.
One for a statement of DeepSpeed itself also names the tests, since a fault could lead others there.
"""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from dsci.engine.actions.testing.explain import frames_in_project
from dsci.model.case import ChildError


@dataclass(frozen=True)
class Assumption:
    reason: str
    # A pattern for the start of the exception's type and message.
    message: str
    # The name of the project's innermost file in the traceback, and a part of its statement.
    file: str
    code: str
    # If given, one of these files must be in the traceback too.
    tests: tuple[str, ...] = ()


_DDP = "ValueError: DistributedDataParallel device_ids and output_device arguments only work with"
_DEVICE_NUMBER = r"RuntimeError: Invalid device string: '\d+'"
_NO_DRIVER = (
    "RuntimeError: (Found no NVIDIA driver|Cannot access accelerator device|Need to provide pin_memory)"
    "|AssertionError: Torch not compiled with CUDA enabled"
)
_OFFLOAD = "test_offload_states.py"

ASSUMPTIONS = (
    *(
        Assumption("it gives DDP device_ids", _DDP, file, "device_ids=[")
        for file in ("test_zero_user_backward.py", "test_zero_autocast.py")
    ),
    *(
        Assumption("it takes the rank for a device's number", _DEVICE_NUMBER, file, code)
        for file, code in (
            ("common.py", "tensor_flag = torch.tensor("),
            ("test_autotp_custom_patterns.py", "nn.Linear("),
            ("test_autotp_custom_patterns.py", ".current_device()"),
            ("test_autotp_training.py", "torch.randn("),
            ("test_autotp_training.py", ".current_device()"),
        )
    ),
    Assumption(
        "it trains in fp16, which this CPU lacks",
        "ValueError: Type fp16 is not supported on your device",
        "engine.py",
        "raise ValueError(",
        tests=(
            "test_moe.py",
            "test_moe_checkpoint.py",
            "test_moe_tp.py",
            "test_multiple_models.py",
            "test_no_sync_ctxt.py",
            "test_pipeline.py",
            "test_universal_checkpoint.py",
            "test_zero_coalesce_grad_reduction.py",
            "test_zero_offloadpp.py",
            "test_zeropp.py",
        ),
    ),
    Assumption("it pins memory", _NO_DRIVER, "stage_1_and_2.py", ".pin_memory()", tests=(_OFFLOAD,)),
    Assumption("it names a CUDA device", _NO_DRIVER, "test_ulysses_sp_hf.py", 'device=f"cuda:'),
    Assumption(
        "it trains with flex attention, which torch cannot compile for a CPU",
        # With torch 2.10, and with 2.14.
        "InductorError: IndexError: tuple index out of range"
        "|NotImplementedError: FlexAttention does not support backward on CPU",
        "engine.py",
        "self.module(",
        tests=("test_ulysses_sp_hf.py",),
    ),
    Assumption(
        "it measures the device's memory", "AssertionError: FAIL: Allocated memory", _OFFLOAD, "assert alloc_"
    ),
    Assumption(
        "it takes a buffer on the CPU for offloaded",
        r"AssertionError: State \S*contiguous_grad_buffer must be removed",
        _OFFLOAD,
        "assert len(get_state_devices(",
    ),
    Assumption(
        "it saves the device's random state",
        "AttributeError: module 'torch.cpu' has no attribute 'get_rng_state'",
        "alexnet_model.py",
        "fork_rng(",
    ),
    Assumption(
        "it opens a stream",
        "TypeError: 'NoneType' object is not callable",
        "checkpointing.py",
        "get_accelerator().Stream(",
        tests=("test_pipe.py", "test_pipe_module.py"),
    ),
    Assumption(
        "it uses the quantizer op",
        "ValueError: This op had not been implemented on CPU backend",
        "no_impl.py",
        "raise ValueError(",
        tests=("test_intX_quantization.py",),
    ),
    Assumption(
        "it expects CPU Adam to refuse a tensor on the device",
        "Failed: DID NOT RAISE",
        "test_cpu_adam.py",
        "with pytest.raises(AssertionError)",
    ),
)


def assumed_gpu(error: ChildError, root: Path) -> str:
    """Why this exception only means that there is no GPU, or empty if it may mean more."""
    frames = frames_in_project(error, root)
    files = [os.path.basename(frame.file) for frame in frames]
    for rule in ASSUMPTIONS:
        if (
            re.match(rule.message, error.message)
            and files[-1:] == [rule.file]
            and rule.code in frames[-1].code
            and (not rule.tests or not set(rule.tests).isdisjoint(files))
        ):
            return rule.reason
    return ""
