"""Running inside pytest, its workers and their ranks."""
