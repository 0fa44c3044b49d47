"""Reading what the vendors' programs say about their devices."""

import re

from dsci.model.record import Device

NVIDIA_QUERY = (
    "nvidia-smi",
    "--query-gpu=index,uuid,name,compute_cap,memory.total,driver_version",
    "--format=csv,noheader,nounits",
)
# The only listing that says which card a MIG slice is on.
NVIDIA_SLICES = ("nvidia-smi", "-L")
# A row for each chip: an A3 has two on a card. Only the Ascend 950 has a bar between the number and the name.
_NPU_ROW = re.compile(r"^\|\s*\d+[ |]+(\S*[A-Za-z0-9])\s*\|\s*(?:OK|Warning)\b", re.MULTILINE)


def parse_gpus(table: str, visible: str | None) -> tuple[list[Device], str]:
    """The GPUs that CUDA will show, and the driver's version."""
    rows = [row for line in table.splitlines() if len(row := re.split(r"\s*,\s*", line.strip())) == 6]
    if visible is not None:
        shown = []
        for name in map(str.strip, visible.split(",")):
            matches = [row for row in rows if name == row[0] or (name and row[1].startswith(name))]
            if not matches:
                break  # CUDA stops at the first entry that names no device.
            shown.append(matches[0])
        rows = shown
    devices = [Device(row[2], row[3], int(row[4]) if row[4].isdigit() else 0) for row in rows]
    return devices, rows[0][5] if rows else ""


def slices_as_cards(visible: str, listing: str) -> str:
    """CUDA_VISIBLE_DEVICES with each MIG slice's card in its place. A slice that no card has stays."""
    cards, card = {}, ""
    for uuid in re.findall(r"\(UUID: ([^)]+)\)", listing):
        if uuid.startswith("MIG-"):
            cards[uuid] = card
        else:
            card = uuid
    names = []
    for name in map(str.strip, visible.split(",")):
        # Older drivers name a slice MIG-GPU-<card>/<instance>/<compute instance>.
        if name.startswith("MIG-GPU-"):
            name = name.removeprefix("MIG-").partition("/")[0]
        elif name.startswith("MIG-"):
            name = next((card for uuid, card in cards.items() if uuid.startswith(name)), name)
        names.append(name)
    return ",".join(names)


def parse_npus(table: str) -> tuple[list[Device], str]:
    driver = re.search(r"Version:\s*(\S+)", table)
    return [Device(name) for name in _NPU_ROW.findall(table)], driver[1] if driver else ""
