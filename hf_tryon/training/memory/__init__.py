"""`hf-tryon train memory`."""
