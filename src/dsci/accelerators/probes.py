"""Reading what the vendors' programs say about their devices."""

import re

from dsci.model.record import Device

NVIDIA_QUERY = (
    "nvidia-smi",
    "--query-gpu=index,uuid,name,compute_cap,memory.total,driver_version",
    "--format=csv,noheader,nounits",
)
_NPU_ROW = re.compile(r"^\|\s*(\d+)\s+(\S*[A-Za-z0-9])\s*\|\s*(?:OK|Warning)\b", re.MULTILINE)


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


def parse_npus(table: str) -> tuple[list[Device], str]:
    driver = re.search(r"Version:\s*(\S+)", table)
    return [Device(name) for name in dict(_NPU_ROW.findall(table)).values()], driver[1] if driver else ""
