"""Garments as texture panels in body coordinates, and their extraction from worn and flat images."""
