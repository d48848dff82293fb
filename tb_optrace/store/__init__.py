"""Finds and decodes recordings, with a bounded cache."""
