"""The part that runs in the training process."""
