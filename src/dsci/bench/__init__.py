"""Benchmarks, each run on the real commands."""
