"""What the jobs for AMD's and Intel's devices add: their probes, picks, tables and rehearsals."""

import random

import pytest

from dsci.accelerators.listings import parse_amd_gpus, parse_gaudis, parse_intel_gpus
from dsci.catalog import all_jobs, find_job
from dsci.engine.actions.command_table import tagged_table
from dsci.engine.core.plan import make_plan
from dsci.engine.prepare.definition import check_definition
from dsci.engine.prepare.packages.uv import excluded_packages
from dsci.maintenance.locking import stacks_to_lock
from dsci.model.errors import Failure
from dsci.model.options import Options
from dsci.project.project import Project


def agent(number, name, marketing, kind):
    fields = {
        "Name": name,
        "Marketing Name": marketing,
        "Device Type": kind,
        "ISA Info": "",
        "    Name": "isa",
    }
    return f"*******\nAgent {number}   \n*******\n" + "".join(
        f"  {key}:   {value}  \n" for key, value in fields.items()
    )


def test_only_the_vendors_own_devices_are_counted():
    processor = "ROCk module version 6.3.6 is loaded\n" + agent(1, "EPYC", "EPYC", "CPU")
    amd = processor + agent(2, "gfx90a", "AMD Instinct MI250X/MI250", "GPU") + agent(3, "gfx90a", "", "GPU")
    others = (
        "Platform #0: Intel(R) OpenCL\n `-- Device #0: Xeon\nPlatform #1: NVIDIA CUDA\n `-- Device #0: H100\n"
    )
    intel = "Platform #2: Intel(R) OpenCL Graphics\n +-- Device #0: Max 1100\n `-- Device #1: Max 1100\n"
    found = [
        parse_amd_gpus(amd),
        parse_gaudis("0, HL-225, 1.21.0\n1, HL-225, 1.21.0"),
        parse_intel_gpus(others + intel),
    ]
    assert [([device.name for device in devices], driver) for devices, driver in found] == [
        (["AMD Instinct MI250X/MI250", "gfx90a"], "6.3.6"),
        (["HL-225", "HL-225"], "1.21.0"),
        (["Max 1100", "Max 1100"], ""),
    ]
    assert (
        parse_amd_gpus(processor) == parse_gaudis("no AIPs available") == parse_intel_gpus(others) == ([], "")
    )


def test_a_table_is_found_among_other_output():
    chance = random.Random(5)
    for _ in range(100):
        rows = [
            ["Reason", "Count"],
            *([chance.choice(["a|b", "c\n  d", "-x"]), str(n)] for n in range(chance.randrange(4))),
        ]
        lines = []
        for reason, count in [rows[0], ["---", "--"], *rows[1:]]:
            lines += chance.sample(["step=1", "a | b |", "no tag | c |"], 2)
            lines += "tag | {} | {} |".format(reason.replace("|", r"\|"), count).splitlines()
        assert tagged_table(lines, "tag") == [[" ".join(cell.split()) for cell in row] for row in rows]


@pytest.mark.parametrize(
    "job", [job for job in all_jobs() if job.needs.accelerator != "cpu"], ids=lambda job: job.name
)
def test_every_job_for_a_device_is_rehearsed_with_its_own_versions(job, tmp_path):
    plan, own = make_plan(job, Options(accelerator="cpu"), tmp_path), job.stack("current")
    check_definition(plan)
    assert not (plan.uses_host_torch or plan.stack.torch_index)
    assert (plan.stack.pins, plan.stack.as_of) == (own.pins, own.as_of)
    lock = "" if own.as_of else plan.pins.stack_lock(plan.stack).read_text()
    assert own.as_of or f"\ntorch=={own.image_torch}" in lock
    # That triton asks for a GPU when DeepSpeed is imported.
    assert "triton" in plan.job.build.without or "\ntriton==3.3" not in lock


def test_a_lock_keeps_its_torch_when_it_is_locked_for_a_job_with_an_images(tmp_path):
    ((job, stack),) = stacks_to_lock(Project.find(tmp_path), [find_job("hpu_gaudi2")], "current").values()
    assert "torch" not in excluded_packages(job, stack)


@pytest.mark.parametrize(
    ("job", "options", "message"),
    [
        ("nv_flash_attn", Options(accelerator="cpu", phases=("flash_attn",)), "would check nothing"),
        ("release_check", Options(), "no tag to check"),
        ("dco", Options(), "in a checkout"),
    ],
)
def test_a_run_that_could_not_fail_is_refused(job, options, message, tmp_path):
    with pytest.raises(Failure, match=message):
        check_definition(make_plan(find_job(job), options, tmp_path))
