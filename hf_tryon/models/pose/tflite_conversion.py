"""Conversion of Google's `pose_landmark_full.tflite` to a state dict for `BlazePoseModel`."""

from collections.abc import Iterator

import numpy as np
import tflite
import torch

from hf_tryon.models.pose.configuration_pose import BlazePoseConfig
from hf_tryon.models.pose.modeling_pose import MASK_BLOCK_COUNT

WEIGHT_AXES = {"CONV_2D": (0, 3, 1, 2), "DEPTHWISE_CONV_2D": (3, 0, 1, 2)}  # from TFLite's layout to torch's


def convert_to_state_dict(checkpoint: bytes, config: BlazePoseConfig) -> dict[str, torch.Tensor]:
    """Return the convolutions of `checkpoint` in torch's layout, under the model's tensor names."""
    state_dict = {}
    for name, (weight, bias) in zip(_iterate_layer_names(config), _iterate_convolutions(checkpoint), strict=True):
        state_dict[f"{name}.weight"] = torch.tensor(weight).contiguous()
        state_dict[f"{name}.bias"] = torch.tensor(bias)
    return state_dict


def _expand_separable_names(*names: str) -> list[str]:
    return [f"{name}.{layer}" for name in names for layer in ("depthwise", "project")]


def _iterate_layer_names(config: BlazePoseConfig) -> Iterator[str]:
    """Yield the names of the model's convolutions in the checkpoint's execution order."""
    yield from ["stem", *_expand_separable_names("first")]
    lateral_index = 0
    for stage_index, (depth, stride) in enumerate(zip(config.stage_depths, config.stage_strides, strict=True)):
        for block_index in range(depth):
            yield f"stages.{stage_index}.{block_index}.expand"
            if stride == 2 and block_index == 0:
                yield from _expand_separable_names(f"laterals.{lateral_index}")
                lateral_index += 1
            yield from _expand_separable_names(f"stages.{stage_index}.{block_index}")
    yield from ["neck_expand", "neck_depthwise"]
    yield from _expand_separable_names("decoder_top", "mask_top")
    yield from _expand_separable_names(*(f"mask_blocks.{index}" for index in range(MASK_BLOCK_COUNT)))
    yield from ["mask_head", "heatmap_head", *_expand_separable_names("regressor_top")]
    yield from _expand_separable_names(*(f"regressor.{index}" for index in range(sum(config.regressor_depths))))
    yield from ["landmark_head", "world_head", "presence_head"]


def _iterate_convolutions(checkpoint: bytes) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    model = tflite.Model.GetRootAs(checkpoint)
    graph = model.Subgraphs(0)
    constants = {}  # stored as float16, each behind a DEQUANTIZE operator
    for operator in map(graph.Operators, range(graph.OperatorsLength())):
        operator_name = tflite.opcode2name(model.OperatorCodes(operator.OpcodeIndex()).BuiltinCode())
        if operator_name == "DEQUANTIZE":
            tensor = graph.Tensors(operator.Inputs(0))
            values = model.Buffers(tensor.Buffer()).DataAsNumpy().view("<f2")
            constants[operator.Outputs(0)] = values.reshape(tensor.ShapeAsNumpy()).astype(np.float32)
        elif operator_name in WEIGHT_AXES:
            yield constants[operator.Inputs(1)].transpose(WEIGHT_AXES[operator_name]), constants[operator.Inputs(2)]
