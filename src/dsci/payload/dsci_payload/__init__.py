"""What runs in the job's virtualenv. It needs only Python 3.8, and imports nothing of `dsci`."""
