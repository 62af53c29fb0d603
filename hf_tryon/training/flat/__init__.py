"""`hf-tryon train flat`."""
