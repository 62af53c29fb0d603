"""The BlazePose landmark network's configuration."""

from huggingface_hub.dataclasses import strict
from transformers import PreTrainedConfig


@strict
class BlazePoseConfig(PreTrainedConfig):
    """The defaults are those of Google's `pose_landmark_full`.

    Args:
        image_size: The side of the square input, in pixels.
        stage_widths: The output channel count of each encoder stage.
        stage_depths: The number of inverted residual blocks in each stage.
        stage_kernels: The depthwise kernel size of each stage.
        stage_strides: The stride of the first block of each stage.
        regressor_depths: The number of blocks at each resolution of the regressor.
        num_landmarks: The number of landmarks, of which 33 are on the body.
        stem_width: The channel count of the stem.
        first_width: The channel count of the block after the stem.
        decoder_width: The channel count of the heatmap decoder.
        mask_width: The channel count of the mask decoder.
        regressor_width: The channel count of the regressor.
    """

    model_type = "blazepose"

    image_size: int = 256
    stage_widths: list[int] | tuple[int, ...] = (24, 32, 64, 88, 144)
    stage_depths: list[int] | tuple[int, ...] = (2, 2, 3, 3, 4)
    stage_kernels: list[int] | tuple[int, ...] = (3, 5, 3, 5, 5)
    stage_strides: list[int] | tuple[int, ...] = (2, 2, 2, 1, 2)
    regressor_depths: list[int] | tuple[int, ...] = (5, 6)
    num_landmarks: int = 39
    stem_width: int = 24
    first_width: int = 16
    decoder_width: int = 48
    mask_width: int = 8
    regressor_width: int = 288
