"""`--budget`: spending a given time on the tests that are most likely to fail."""
