"""Turns what TensorFlow and XLA write into the model."""
