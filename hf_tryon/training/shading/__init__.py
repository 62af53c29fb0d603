"""Fitting the shading model to aligned panels of real photos."""
