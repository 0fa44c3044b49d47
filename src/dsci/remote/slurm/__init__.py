"""Running on a cluster, through submitit."""
