"""What the machine has, found without torch."""

import os
import platform
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import psutil

from dsci.host.capacity import usable_cores
from dsci.model.record import Device, Hardware

# Runs a command and gives its output, or None if it failed.
Ask = Callable[[Sequence[str]], str | None]

_GPU_QUERY = "--query-gpu=index,uuid,name,compute_cap,memory.total,driver_version"
_NPU_ROW = re.compile(r"^\|\s*(\d+)\s+(\S*[A-Za-z0-9])\s*\|\s*(?:OK|Warning)\b", re.MULTILINE)


def probe_hardware(ask: Ask, environment: Mapping[str, str]) -> Hardware:
    gpus, driver = parse_gpus(
        ask(["nvidia-smi", _GPU_QUERY, "--format=csv,noheader,nounits"]) or "",
        environment.get("CUDA_VISIBLE_DEVICES"),
    )
    npu_table = ask(["npu-smi", "info"]) or ""
    npu_driver = re.search(r"Version:\s*(\S+)", npu_table)
    return Hardware(
        system=platform.platform(),
        cpu=cpu_field("model name") or platform.machine(),
        cores=usable_cores(),
        memory_mib=psutil.virtual_memory().total >> 20,
        gpus=gpus,
        npus=[Device(name) for name in dict(_NPU_ROW.findall(npu_table)).values()],
        driver=driver or (npu_driver[1] if npu_driver else ""),
    )


def parse_gpus(table: str, visible: str | None) -> tuple[list[Device], str]:
    """The GPUs that CUDA will show, and the driver's version."""
    rows = [row for line in table.splitlines() if len(row := re.split(r"\s*,\s*", line.strip())) == 6]
    if visible is not None:
        shown = []
        for name in map(str.strip, visible.split(",")):
            matches = [row for row in rows if name == row[0] or (name and row[1].startswith(name))]
            # nvidia-smi's table does not say which card a MIG slice is on.
            matches = rows if name.startswith("MIG-") else matches
            if not matches:
                break  # CUDA stops at the first entry that names no device.
            shown.append(matches[0])
        rows = shown
    devices = [Device(row[2], row[3], int(row[4]) if row[4].isdigit() else 0) for row in rows]
    return devices, rows[0][5] if rows else ""


def cpu_field(name: str) -> str:
    match = re.search(rf"^{name}\s*:(.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return match[1].strip() if match else ""


def shared_memory_gib() -> float:
    return psutil.disk_usage("/dev/shm").total / 2**30 if os.path.isdir("/dev/shm") else 0.0


def supports_direct_io(folder: Path) -> bool:
    """Opens an unnamed file, so the probe leaves nothing behind."""
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    try:
        os.close(os.open(existing, os.O_TMPFILE | os.O_WRONLY | os.O_DIRECT))
    except OSError:
        return False
    return True
