"""Asks the DeepSpeed in the current folder which ops it has, and what it made of the request for them."""

from __future__ import annotations

import contextlib
import io
import os
import re
from typing import Any

from dsci_payload.patches import patch
from dsci_payload.split import split

_UNKNOWN_COST = 30.0


class OpRequest:
    """Make it before setup.py runs: it sets the ops' variables."""

    def __init__(self, request: dict[str, Any]) -> None:
        # setup.py's own imports, in its order. It then uses these very builders.
        import op_builder  # noqa: F401
        from op_builder.all_ops import ALL_OPS

        self._builders = ALL_OPS
        self._architectures = os.environ["TORCH_CUDA_ARCH_LIST"].replace("+PTX", "").split(";")
        self._kept: dict[str, list[str]] = {}
        names = request["ops"] or [
            name for name, op in ALL_OPS.items() if os.environ.get(op.BUILD_VAR) != "0"
        ]
        if request["shard"]:
            index, count = request["shard"]
            names = split({name: self._cost(name, request["costs"]) for name in names}, count)[index - 1]
        if request["ops"] or request["shard"]:
            os.environ["DS_BUILD_OPS"] = "0"
            os.environ.update({ALL_OPS[name].BUILD_VAR: "1" for name in names if name in ALL_OPS})
        self._names = names
        for builder in ALL_OPS.values():
            # Only the builders of CUDA ops have architectures.
            if hasattr(builder, "filter_ccs") or hasattr(builder, "compute_capability_args"):
                self._watch_filter(builder)

    def outcome(self, extensions: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """The requested ops, and those that setup.py added to them."""
        built = {extension["module"] for extension in extensions}
        added = [name for name, op in self._builders.items() if _module(op) in built]
        return [self._describe(name, built) for name in sorted({*self._names, *added})]

    def _describe(self, name: str, built: set[str]) -> dict[str, Any]:
        builder = self._builders.get(name)
        described = {"name": name, "module": "", "architectures": [], "dropped": [], "refusal": ""}
        if builder is None:
            return {**described, "refusal": f"there is no such op for {os.environ['DS_ACCELERATOR']}"}
        if _module(builder) not in built:
            return {**described, "refusal": _why_incompatible(builder)}
        if any(source.endswith(".cu") for source in builder.sources()):
            kept = self._kept.get(name, self._architectures)
            described["architectures"] = [item for item in self._architectures if item in kept]
            described["dropped"] = [item for item in self._architectures if item not in kept]
            if not described["architectures"]:
                described["refusal"] = f"its builder takes none of {', '.join(self._architectures)}"
        return {**described, "module": _module(builder)}

    def _watch_filter(self, builder: Any) -> None:
        def watched(architectures: Any) -> Any:
            # Some releases prune the list in place.
            offered = {_text(item) for item in architectures}
            kept = original(architectures)
            removed = offered - {_text(item) for item in kept}
            # Only what the filter itself removed is excused, not what got lost on the way to it.
            self._kept[builder.name] = [item for item in self._architectures if item not in removed]
            return kept

        original = patch("op_builder.builder:CUDAOpBuilder.filter_ccs", watched, on=builder)

    def _cost(self, name: str, costs: dict[str, float]) -> float:
        sources = self._builders[name].sources() if name in self._builders else []
        return sum(
            costs.get(source, _UNKNOWN_COST) * (len(self._architectures) if source.endswith(".cu") else 1)
            for source in sources
        )


def _module(builder: Any) -> str:
    return str(builder.absolute_name())


def _text(architecture: Any) -> str:
    """By release it is "8.0", ["8", "0"] or an object that prints as the first."""
    return (".".join(architecture) if isinstance(architecture, list) else str(architecture)).replace(
        "+PTX", ""
    )


def _why_incompatible(builder: Any) -> str:
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        builder.is_compatible(verbose=True)
    text = re.sub(r"\x1b\[\d+m|\[WARNING\]", "", printed.getvalue())
    return " ".join(text.split()) or "its builder says that it is not compatible"
