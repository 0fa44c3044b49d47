"""Running the test phases."""
