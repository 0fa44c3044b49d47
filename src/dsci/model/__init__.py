"""Jobs, options and run records as plain data."""
