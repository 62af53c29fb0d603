"""The mask deformation network's configuration."""

from huggingface_hub.dataclasses import strict
from transformers import PreTrainedConfig

MEASUREMENTS = ("length", "sleeve", "shoulder", "width", "neck")


@strict
class SizeConfig(PreTrainedConfig):
    """Setting one of the boolean fields to False gives an ablation.

    Args:
        widths: The channel count of each scale of the deformation network.
        size_width: The hidden size of the size feature extractor.
        refiner_width: The channel count of the mask refiner.
        grading: Whether to start from the geometrically graded mask. The paper starts from the worn mask.
        residual: Whether to predict a change to that mask, instead of a new mask.
        refiner: Whether to apply the mask refiner.
        person: Whether to use the person's masks.
        measurement_means_cm: The mean of each of `MEASUREMENTS`, for normalization.
        measurement_scales_cm: The scale of each measurement.
        change_scales_cm: The scale of the change of each measurement.
        flow_scale_cm: The displacement per unit of the decoder's output.
        gain_scale: The factor on the size features.
        negative_slope: The slope of the leaky ReLU.
        label_smoothing: Logits are those of the mask mapped to this distance from 0 and 1, which keeps them finite.
    """

    model_type = "tryon_size"

    widths: list[int] | tuple[int, ...] = (16, 32, 64)
    size_width: int = 96
    refiner_width: int = 4
    grading: bool = True
    residual: bool = True
    refiner: bool = True
    person: bool = True
    measurement_means_cm: list[float | int] | tuple[float | int, ...] = (64, 32, 44, 54, 46)
    measurement_scales_cm: list[float | int] | tuple[float | int, ...] = (8, 18, 5, 8, 5)
    change_scales_cm: list[float | int] | tuple[float | int, ...] = (6, 3, 4, 6, 3)
    flow_scale_cm: float | int = 3
    gain_scale: float | int = 4
    negative_slope: float = 0.1
    label_smoothing: float = 0.03
