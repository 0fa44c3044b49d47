"""Compilers, ccache and libaio: found on the machine or installed."""
