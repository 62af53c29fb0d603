"""Memoization of the frozen DINOv2, which takes almost half of a try-on and gets the same images in many tests."""

import hashlib
import pickle
from contextlib import contextmanager

import pytest

from hf_tryon.models.parser.encoder import encode

CALLER_MODULES = ("hf_tryon.body.human_parsing", "hf_tryon.garment.flat.detection")
MAX_ENTRY_COUNT = 128  # of up to 3 MB each


@contextmanager
def patch_encode(function):
    """Make the pipeline call `function` in place of `encode`."""
    with pytest.MonkeyPatch.context() as patch:
        for module_name in CALLER_MODULES:
            patch.setattr(f"{module_name}.encode", function)
        yield


def cache_encoder_features(cached_encoder):
    """Return a context in which `cached_encoder` runs once for equal arguments. Other encoders always run."""
    entries = {}  # least recently used first

    def encode_with_cache(encoder, config, pixel_values, *arguments, **options):
        if encoder is not cached_encoder:
            return encode(encoder, config, pixel_values, *arguments, **options)
        inputs = pixel_values.cpu().contiguous().numpy(), list(config.encoder_layers), arguments, options
        key = hashlib.sha256(pickle.dumps(inputs)).digest()
        if (features := entries.pop(key, None)) is None:
            features = encode(encoder, config, pixel_values, *arguments, **options)
        entries[key] = features
        for old_key in list(entries)[:-MAX_ENTRY_COUNT]:
            entries.pop(old_key, None)
        return features.clone()

    return patch_encode(encode_with_cache)
