"""Noting what each test uses, and choosing the tests that a change can affect."""
