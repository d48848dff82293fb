"""Plain typed data: steps, graphs and device names."""
