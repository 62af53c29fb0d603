"""The garment source for an image of a person who wears the garment."""
