"""Telling what a run did, what broke and what changed."""
