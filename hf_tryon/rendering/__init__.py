"""Rendering: shading the warped garment, filling in what it uncovers, and compositing both into the photo."""
