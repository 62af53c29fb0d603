"""The fusion model's configuration."""

from huggingface_hub.dataclasses import strict
from transformers import PreTrainedConfig


@strict
class FusionConfig(PreTrainedConfig):
    """Each `_range` holds the input values at which a weight is 0, and at which it is 1.

    Args:
        px_per_cm: The resolution of the coarse pass. The detail pass has twice that.
        widths: The channel count of each scale of the coarse U-Net, from half its input's resolution.
        detail_widths: The same for the detail U-Net.
        full_resolution_width: The channel count of the detail pass's last layer.
        head_scale: The factor on the heads' outputs before `tanh`.
        correction_limits: The limits of the log gains of skin (R, G, B), garment and remainder, and of the blur weight.
        skin_tint_weight: The fraction of a predicted change in skin hue that is applied.
        black_level: The offset added to colors before a gain or logarithm, so that a gain also affects black.
        log_color_offset: The offset that centers the logarithm of the input colors.
        log_color_scale: The factor that then scales it.
        blur_sigma_px: The sigma of the blur that softens edges, or sharpens with a negative weight.
        max_blur_weight: The limit of a positive blur weight.
        edge_range: On the distance of a blurred mask from 0.5, for the blur weight.
        highlight_range: On the brightest channel, for a gain above 1. A clipped highlight would change hue.
        interior_range: On the local garment coverage. Inside the garment, the detail pass does not change its gain.
        edit_range: On the dilated edit mask, for all corrections.
        face_range: On the dilated face mask, for all corrections.
        waist_lateral_range: On the guide for the distance from the spine, for the remainder's gain.
        waist_height_range: On the guide for the height, for the remainder's gain.
    """

    model_type = "tryon_fusion"

    px_per_cm: float | int = 2
    widths: list[int] | tuple[int, ...] = (24, 40, 56, 80)
    detail_widths: list[int] | tuple[int, ...] = (24, 40, 56)
    full_resolution_width: int = 8
    head_scale: float = 0.25
    correction_limits: list[float] | tuple[float, ...] = (0.45, 0.45, 0.45, 0.25, 0.4, 1.0)
    skin_tint_weight: float = 0.4
    black_level: float = 0.06
    log_color_offset: float = 0.8
    log_color_scale: float = 1.5
    blur_sigma_px: float = 1.0
    max_blur_weight: float = 0.4
    edge_range: list[float] | tuple[float, ...] = (0.47, 0.2)
    highlight_range: list[float] | tuple[float, ...] = (1.0, 0.6)
    interior_range: list[float] | tuple[float, ...] = (0.7, 0.98)
    edit_range: list[float] | tuple[float, ...] = (0.1, 0.8)
    face_range: list[float] | tuple[float, ...] = (0.5, 0.2)
    waist_lateral_range: list[float] | tuple[float, ...] = (0.45, 0.3)
    waist_height_range: list[float] | tuple[float, ...] = (0.55, 0.65)
