"""The steps that provide what the actions need."""
