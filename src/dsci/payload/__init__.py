"""Scripts that run in the job's environment. They need Python 3.8 and import nothing of dsci."""
