"""The sessions `check_paths` and `check_changes`."""


def register_gates() -> None:
    """Register both gates with nox."""
