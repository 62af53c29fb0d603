"""Image and curve operations that are independent of bodies and garments.

A tensor image is float, has shape (..., C, H, W) with any leading batch dimensions, and may be on any device. An array
image is a NumPy array of shape (H, W) or (H, W, C). Tensor and array sizes are (height, width); points are (x, y).
"""
