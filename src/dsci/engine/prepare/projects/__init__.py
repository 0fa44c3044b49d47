"""Building and installing DeepSpeed and its companions."""
