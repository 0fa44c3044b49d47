"""All that differs between the kinds of accelerator. A new kind is a row here."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from dsci.accelerators import listings
from dsci.accelerators.probes import NVIDIA_QUERY, parse_gpus, parse_npus
from dsci.model.errors import Failure
from dsci.model.job import Variables
from dsci.model.record import Device, Hardware


@dataclass(frozen=True)
class AcceleratorKind:
    # Its name in DS_ACCELERATOR, and that of its module in torch.
    name: str
    # What messages call one device.
    device: str = ""
    # The command that lists the devices, and what reads them and the driver's version from its output.
    probe: tuple[str, ...] = ()
    read_probe: Callable[[str, Mapping[str, str]], tuple[list[Device], str]] = lambda *_: ([], "")
    # The field of `Hardware` that holds the devices, and their title in reports.
    recorded_as: str = ""
    title: str = ""
    # The package that adds it to torch.
    torch_plugin: str = ""
    # These keep torch away from it in a run on the CPU.
    hidden_by: Variables = ()
    needs_cuda_toolkit: bool = False
    # Whether its runtime is known to work in a process forked after DeepSpeed's import.
    allows_preloading: bool = True
    # What jobs call it, where torch and DeepSpeed give another kind the same name.
    alias: str = ""
    # The device files that a container needs, unless its workflow names others or a runtime that adds them.
    files: tuple[str, ...] = ()

    def devices(self, hardware: Hardware) -> list[Device]:
        return getattr(hardware, self.recorded_as) if self.recorded_as else []


CPU = AcceleratorKind("cpu")
WITH_DEVICES = (
    AcceleratorKind(
        "cuda",
        "NVIDIA GPU",
        probe=NVIDIA_QUERY,
        read_probe=lambda table, variables: parse_gpus(table, variables.get("CUDA_VISIBLE_DEVICES")),
        recorded_as="gpus",
        title="GPUs",
        hidden_by=(("CUDA_VISIBLE_DEVICES", ""),),
        needs_cuda_toolkit=True,
    ),
    AcceleratorKind(
        "npu",
        "Ascend NPU",
        probe=("npu-smi", "info"),
        read_probe=lambda table, _variables: parse_npus(table),
        recorded_as="npus",
        title="NPUs",
        torch_plugin="torch_npu",
        # torch would load torch_npu, which needs the vendor's libraries.
        hidden_by=(("TORCH_DEVICE_BACKEND_AUTOLOAD", "0"),),
        allows_preloading=False,
    ),
    AcceleratorKind(
        "cuda",
        "AMD GPU",
        alias="rocm",
        probe=("rocminfo",),
        read_probe=lambda listing, _variables: listings.parse_amd_gpus(listing),
        files=("/dev/kfd", "/dev/dri"),
        recorded_as="amd_gpus",
        title="AMD GPUs",
        allows_preloading=False,
    ),
    AcceleratorKind(
        "hpu",
        "Intel Gaudi",
        probe=listings.GAUDI_QUERY,
        read_probe=lambda listing, _variables: listings.parse_gaudis(listing),
        files=("/dev/accel",),
        recorded_as="hpus",
        title="HPUs",
        torch_plugin="habana_frameworks.torch.hpu",
        hidden_by=(("TORCH_DEVICE_BACKEND_AUTOLOAD", "0"),),
        allows_preloading=False,
    ),
    AcceleratorKind(
        "xpu",
        "Intel GPU",
        probe=("clinfo", "--list"),
        read_probe=lambda listing, _variables: listings.parse_intel_gpus(listing),
        files=("/dev/dri",),
        recorded_as="xpus",
        title="XPUs",
        allows_preloading=False,
    ),
)


def accelerator_named(name: str) -> AcceleratorKind:
    rows = {row.alias or row.name: row for row in (CPU, *WITH_DEVICES)}
    if name not in rows:
        raise Failure(f"There is no accelerator {name!r}.", f"The accelerators are: {', '.join(rows)}.")
    return rows[name]
