"""What the packaged jobs' pins and data must keep, to suit the software that they run beside."""

from pathlib import Path

import pytest
from packaging.specifiers import SpecifierSet

from dsci.catalog import find_job
from dsci.engine.actions.testing.excuses import excuse_known_failure
from dsci.model.case import Case
from dsci.model.job import PYTHONS
from dsci.project.project import Project
from dsci.project.requirement_files import read_lock, read_requirements

# What the Dockerfile of ascendai/cann installs for the toolkit.
CANN_PACKAGES = {
    *("absl-py", "attrs", "cffi", "cython", "decorator", "numpy", "pathlib2"),
    *("protobuf", "psutil", "pyyaml", "requests", "scipy", "sympy"),
}
# As an H100 and an H200 gave it.
MOE_FAILURE = "RuntimeError: [FT Error][MoE][GEMM Dispatch] Arch unsupported for MoE GEMM"


def locked(job, python, machine="x86_64"):
    markers = {"python_version": python, "python_full_version": f"{python}.9", "platform_machine": machine}
    return read_lock(Project.find(Path.cwd()).pins.stack_lock(find_job(job).stack("current")), markers)


@pytest.mark.parametrize("machine", ["aarch64", "x86_64"])
@pytest.mark.parametrize("python", PYTHONS)
def test_the_ascend_lock_has_what_cann_imports(python, machine):
    assert not CANN_PACKAGES - locked("ascend_npu", python, machine).keys()


def test_the_original_ascend_stack_asks_for_what_cann_imports():
    pins = read_requirements(
        Project.find(Path.cwd()).pins.stack_input(find_job("ascend_npu").stack("original"))
    )
    assert not CANN_PACKAGES - {pin.name for pin in pins}


@pytest.mark.parametrize("python", PYTHONS)
def test_the_a6000_lock_has_a_transformers_that_miis_tests_can_use(python):
    lock = locked("nv_a6000", python)
    assert lock["transformers"].version in SpecifierSet("<4.57")
    assert {"deepspeed-kernels", "sentencepiece", "tiktoken", "transformers-stream-generator"} <= lock.keys()


@pytest.mark.parametrize(
    ("message", "capability", "outcome"),
    [
        (MOE_FAILURE, "9.0", "skipped"),
        (MOE_FAILURE, "8.6", "failed"),
        ("RuntimeError: Arch unsupported for MoE GEMM", "9.0", "failed"),
        (f"AssertionError: expected no error, got {MOE_FAILURE}", "9.0", "failed"),
    ],
)
def test_each_a6000_phase_excuses_only_the_missing_moe_kernel(message, capability, outcome):
    for phase in find_job("nv_a6000").phases:
        case = Case("test_moe.py::test_moe", "test_moe.py", outcome="failed", message=message)
        excuse_known_failure(case, phase.known_failures, {capability})
        assert case.outcome == outcome, phase.name
