"""The garment source for an image without a person: laid flat, on a hanger or on a ghost mannequin."""
