"""What the statistics of tensors say."""
