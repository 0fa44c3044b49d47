"""The kinds of accelerator, and how to find their devices."""
