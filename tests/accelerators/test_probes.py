import pytest

from dsci.accelerators.machine import probe_hardware
from dsci.accelerators.probes import NVIDIA_QUERY, NVIDIA_SLICES, parse_gpus, parse_npus
from dsci.catalog import find_job
from dsci.engine.core.plan import make_plan, workers_for
from dsci.model.options import Options

CARDS = "0, GPU-aa11, NVIDIA A100, 8.0, 40960, 550.1\n1, GPU-bb22, NVIDIA H100, 9.0, 81559, 550.1"


SLICES = """\
GPU 0: NVIDIA A100 (UUID: GPU-aa11)
  MIG 3g.20gb     Device  0: (UUID: MIG-cc33)
GPU 1: NVIDIA H100 (UUID: GPU-bb22)
  MIG 1g.10gb     Device  0: (UUID: MIG-dd44)
  MIG 1g.10gb     Device  1: (UUID: MIG-ee55)
"""


@pytest.mark.parametrize(
    ("visible", "capabilities"),
    [
        ("MIG-ee55", ["9.0"]),
        ("MIG-cc33", ["8.0"]),
        ("MIG-dd", ["9.0"]),
        ("MIG-GPU-bb22/7/0", ["9.0"]),
        ("MIG-ff66", []),
    ],
)
def test_a_mig_slice_counts_as_its_own_card(visible, capabilities):
    answers = {NVIDIA_QUERY: CARDS, NVIDIA_SLICES: SLICES}
    hardware = probe_hardware(answers.get, {"CUDA_VISIBLE_DEVICES": visible})
    assert [gpu.capability for gpu in hardware.gpus] == capabilities


def test_fewer_visible_gpus_mean_fewer_workers(tmp_path):
    table = "\n".join(f"{index}, GPU-{index}a, L40S, 8.9, 46068, 550.1" for index in range(8))
    plan = make_plan(find_job("aws_torch_latest_full"), Options(), tmp_path)
    counts = [len(parse_gpus(table, visible)[0]) for visible in (None, "1,GPU-3", "0,-1,2", "")]
    assert counts == [8, 2, 1, 0]
    assert [workers_for(plan, plan.phases[0], count, 64) for count in counts[:3]] == [8, 4, 2]


@pytest.mark.parametrize(
    ("rows", "names"),
    [
        (
            "| 0     Ascend910 | OK           | 170.1  35 |\n| 0     0         | 0000:9D:00.0 | 0 |\n"
            "| 0     Ascend910 | OK           | -      36 |\n| 1     1         | 0000:9F:00.0 | 0 |\n"
            "| NPU   Chip      | Process id   | Name      |\n| 0     1         | 4242         | python |",
            ["Ascend910"] * 2,
        ),
        (
            "| 0      | Ascend950PR | OK      | 200.0 |\n|        |             | 0000:01:00.0 | 0 |\n"
            "| 1      | Ascend950PR | Alarm   | 200.0 |\n| 2      | Ascend950PR | Warning | 200.0 |\n"
            "| NPU ID | Process id  | Name    | MB    |\n| 0      | 4242        | python  | 300 |",
            ["Ascend950PR"] * 2,
        ),
    ],
)
def test_each_working_ascend_chip_is_a_device(rows, names):
    devices, driver = parse_npus(f"| npu-smi 25.7   Version: 25.7 |\n{rows}")
    assert ([device.name for device in devices], driver) == (names, "25.7")
