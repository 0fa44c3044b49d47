"""Reading the device lists of AMD's and Intel's programs. Each gives the devices and the driver's version."""

import re

from dsci.model.record import Device

GAUDI_QUERY = ("hl-smi", "-Q", "index,name,driver_version", "-f", "csv,noheader")


def parse_amd_gpus(listing: str) -> tuple[list[Device], str]:
    """rocminfo lists processors too, each as an agent. It hides the GPUs that ROCR_VISIBLE_DEVICES does."""
    devices = []
    for agent in re.split(r"(?m)^Agent \d+", listing)[1:]:
        # Reversed, so that the agent's own name wins over those of its instruction sets.
        fields = dict(reversed(re.findall(r"(?m)^ +(\w[\w ]*): *(.*?) *$", agent)))
        if fields.get("Device Type") == "GPU":
            devices.append(Device(fields.get("Marketing Name") or fields.get("Name", "")))
    driver = re.search(r"ROCk module version (\S+)", listing)
    return devices, driver[1] if devices and driver else ""


def parse_gaudis(listing: str) -> tuple[list[Device], str]:
    rows = re.findall(r"(?m)^ *\d+ *, *([^,\n]*?) *, *(\S+) *$", listing)
    return [Device(name) for name, _ in rows], rows[0][1] if rows else ""


def parse_intel_gpus(listing: str) -> tuple[list[Device], str]:
    """clinfo lists every vendor's devices, and processors, by platform. It does not say the driver."""
    platforms = re.split(r"(?m)^Platform #\d+: *", listing)[1:]
    graphics = "".join(text for text in platforms if re.match(r"Intel.*Graphics", text))
    return [Device(name) for name in re.findall(r"Device #\d+: *(.*\S)", graphics)], ""
