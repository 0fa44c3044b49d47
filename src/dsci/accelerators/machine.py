"""What the machine has, found without torch."""

import platform
from collections.abc import Callable, Mapping, Sequence

import psutil

from dsci.accelerators.probes import NVIDIA_SLICES, slices_as_cards
from dsci.accelerators.table import WITH_DEVICES
from dsci.host.capacity import usable_cores
from dsci.host.facts import cpu_field
from dsci.model.record import Hardware

# Runs a command and gives its output, or None if it failed.
Ask = Callable[[Sequence[str]], str | None]


def probe_hardware(ask: Ask, variables: Mapping[str, str], with_devices: bool = True) -> Hardware:
    hardware = Hardware(
        system=_system(),
        cpu=cpu_field("model name") or platform.machine(),
        cores=usable_cores(),
        memory_mib=psutil.virtual_memory().total >> 20,
    )
    if with_devices and "MIG-" in (visible := variables.get("CUDA_VISIBLE_DEVICES", "")):
        variables = {**variables, "CUDA_VISIBLE_DEVICES": slices_as_cards(visible, ask(NVIDIA_SLICES) or "")}
    for kind in WITH_DEVICES if with_devices else ():
        devices, driver = kind.read_probe(ask(kind.probe) or "", variables)
        kind.devices(hardware).extend(devices)
        hardware.driver = hardware.driver or driver
    return hardware


def _system() -> str:
    """What `platform.platform` gives, without the program that it starts to ask for the processor."""
    library = "".join(platform.libc_ver())
    return "-".join([platform.system(), platform.release(), platform.machine(), "with", library])
