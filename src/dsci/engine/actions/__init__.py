"""What a job checks once it is prepared."""
