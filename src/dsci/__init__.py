"""DeepSpeed's CI as a nox and invoke suite."""
