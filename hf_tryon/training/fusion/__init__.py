"""`hf-tryon train fusion`."""
