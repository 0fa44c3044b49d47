"""Describing the job's Python, its packages and its device."""
