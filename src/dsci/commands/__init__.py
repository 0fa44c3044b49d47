"""The nox sessions and invoke tasks."""
