"""`hf-tryon train relighting`."""
