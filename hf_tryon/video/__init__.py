"""Video try-on: tracking, rendering of keyframes, and propagation to the frames between them."""
