"""DeepSpeed's CI as a nox and invoke suite."""

from dsci import released

released.install()
