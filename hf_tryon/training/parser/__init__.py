"""`hf-tryon train parser`."""
