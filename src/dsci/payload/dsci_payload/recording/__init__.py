"""Recording which code each test uses, and choosing tests by that record."""
