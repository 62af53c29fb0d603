"""A CPU renderer of dressed bodies, with a label for each pixel.

Lengths are in centimeters. The body faces the camera, with x to its left, y to its back and z up. Literals in the
mesh modules are modelling dimensions in centimeters, or colors.
"""
