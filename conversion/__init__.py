"""Conversion scripts for a checkout. They are not installed, and `hf_tryon` does not import them."""
