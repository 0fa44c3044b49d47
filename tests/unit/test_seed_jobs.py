"""What the seed jobs' pins and data must keep, to suit the software that they run beside."""

import pytest
from packaging.specifiers import SpecifierSet

from dsci.catalog import find_job
from dsci.host.pins import read_lock, read_requirements, stack_input, stack_lock
from dsci.model.job import PYTHONS

# What the Dockerfile of ascendai/cann installs for the toolkit.
CANN_PACKAGES = {
    *("absl-py", "attrs", "cffi", "cython", "decorator", "numpy", "pathlib2"),
    *("protobuf", "psutil", "pyyaml", "requests", "scipy", "sympy"),
}


def locked(job, python, machine="x86_64"):
    markers = {"python_version": python, "python_full_version": f"{python}.9", "platform_machine": machine}
    return read_lock(stack_lock(find_job(job).stack("current")), markers)


@pytest.mark.parametrize("machine", ["aarch64", "x86_64"])
@pytest.mark.parametrize("python", PYTHONS)
def test_the_ascend_lock_has_what_cann_imports(python, machine):
    assert not CANN_PACKAGES - locked("ascend_npu", python, machine).keys()


def test_the_original_ascend_stack_asks_for_what_cann_imports():
    pins = read_requirements(stack_input(find_job("ascend_npu").stack("original")))
    assert not CANN_PACKAGES - {pin.name for pin in pins}


@pytest.mark.parametrize("python", PYTHONS)
def test_the_a6000_lock_has_a_transformers_that_miis_tests_can_use(python):
    lock = locked("nv_a6000", python)
    assert lock["transformers"].version in SpecifierSet("<4.57")
    assert {"deepspeed-kernels", "sentencepiece", "tiktoken", "transformers-stream-generator"} <= lock.keys()
