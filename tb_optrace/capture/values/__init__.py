"""Measures tensor values inside the functions that compute them."""
