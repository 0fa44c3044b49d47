"""How long each source takes to compile, and in how much memory. This only orders and sizes the pool."""

from dataclasses import dataclass
from pathlib import Path

import msgspec

from dsci.engine.prepare.compiling.unit import Unit
from dsci.host.files import write_atomically
from dsci.host.json_files import read_cached_json
from dsci.project.pins import Pins
from dsci.store.home import Home


@dataclass(frozen=True)
class Cost:
    # CPU time; for CUDA, of one architecture.
    seconds: float
    peak_mib: int


# Sources that include torch's headers. nvcc reads those three times.
COMPILER_MIB = 2400
_UNKNOWN = Cost(seconds=30, peak_mib=COMPILER_MIB)
_UNKNOWN_CUDA = Cost(seconds=60, peak_mib=COMPILER_MIB)


def shipped_costs(pins: Pins) -> dict[str, Cost]:
    return _read(pins.path("compile-costs.json"))


class Costs:
    def __init__(self, home: Home, pins: Pins) -> None:
        self._file = home.ccache / "compile-costs.json"
        self._known = shipped_costs(pins) | _read(self._file)

    def of(self, unit: Unit) -> Cost:
        cost = self._known.get(unit.source, _UNKNOWN_CUDA if unit.cuda else _UNKNOWN)
        return Cost(max(cost.seconds, 0.1) * unit.architecture_count, max(cost.peak_mib, 100))

    def learn(self, unit: Unit, cpu_seconds: float, peak_mib: int) -> None:
        self._known[unit.source] = Cost(round(cpu_seconds / unit.architecture_count, 1), peak_mib)

    def save(self) -> None:
        write_atomically(self._file, msgspec.json.encode(self._known, order="sorted"))


def _read(path: Path) -> dict[str, Cost]:
    return read_cached_json(path, dict[str, Cost]) or {}
