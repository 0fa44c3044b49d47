"""Running in an image, through podman, Docker or Apptainer."""
