"""Mapping garment panels onto a target body."""
