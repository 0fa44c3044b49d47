"""Runs a job. It reads the job's data and never asks its name."""
