"""The job's virtualenv and what is installed in it."""
