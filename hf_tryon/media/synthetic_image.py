"""The metadata that identifies a result as a synthetic image."""

from typing import Any, Self

import numpy as np
from PIL import Image, PngImagePlugin, TiffImagePlugin

# IPTC's digital source type for a photograph that a trained model has altered. Stored results are recognized by
# these exact bytes, so they must not change.
SYNTHETIC_XMP = (
    b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    b'<rdf:Description rdf:about="" xmlns:Iptc4xmpExt="http://iptc.org/std/Iptc4xmpExt/2008-02-29/" '
    b'Iptc4xmpExt:DigitalSourceType="http://cv.iptc.org/newscodes/digitalsourcetype/'
    b'compositeWithTrainedAlgorithmicMedia"/></rdf:RDF></x:xmpmeta>'
)


class SyntheticImage(Image.Image):
    """A PIL image whose `save` writes SYNTHETIC_XMP to PNG, JPEG, WebP, AVIF, HEIC and TIFF files."""

    @classmethod
    def from_pixels(cls, pixels: Image.Image | np.ndarray) -> Self:
        """Copy the pixels, and no metadata, of an RGB image or of a uint8 array (H, W, 3)."""
        source = Image.fromarray(np.asarray(pixels))
        image = cls()
        image.__setstate__(source.__getstate__())
        return image

    def save(self, fp: Any, format: str | None = None, **params: Any) -> None:
        png_info = PngImagePlugin.PngInfo()
        png_info.add_itxt("XML:com.adobe.xmp", SYNTHETIC_XMP)
        png_info.chunks += getattr(params.pop("pnginfo", None), "chunks", [])
        defaults = {"xmp": SYNTHETIC_XMP, "pnginfo": png_info, "tiffinfo": {TiffImagePlugin.XMP: SYNTHETIC_XMP}}
        super().save(fp, format, **(defaults | params))
