"""`hf-tryon train flow`."""
