"""`--container` and `--slurm`: start the same `dsci run` elsewhere, and bring its run folder back."""
