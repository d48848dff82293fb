"""Answers for a selection of steps, shared by the page, the CLI and `load`."""
