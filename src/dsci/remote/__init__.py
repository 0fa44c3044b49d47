"""`--container` and `--slurm`: start the same `dsci run` there, and bring its run folder back."""
