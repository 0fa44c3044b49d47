"""The tasks around jobs: doctor, lock, wheelhouse and clean."""
