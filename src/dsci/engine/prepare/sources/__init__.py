"""Getting DeepSpeed and its companions into the workspace."""
