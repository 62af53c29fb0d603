"""Training of the matting model on synthetic composites of real textures."""
