"""The image processors' options, and the mapping of outputs back to the original image."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from transformers import AutoImageProcessor, AutoProcessor

import hf_tryon.auto  # noqa: F401
from hf_tryon import TryOnError
from hf_tryon.models.image_processing import TryOnImageProcessor
from hf_tryon.models.loading import BUNDLED
from hf_tryon.models.pose.image_processing_pose import BlazePoseImageProcessor


def test_size_and_do_rescale_apply_at_loading_and_per_call():
    image = np.full((40, 30, 3), 51, np.uint8)
    size = {"height": 64, "width": 48}
    for auto_class in (AutoImageProcessor, AutoProcessor):
        processor = auto_class.from_pretrained(BUNDLED / "parser", size=size)
        torch.testing.assert_close(processor(image).pixel_values, torch.full((1, 3, 64, 48), 0.2))
    processor = TryOnImageProcessor()
    assert processor(image, size=size).pixel_values.shape == (1, 3, 64, 48)
    assert processor(image / 255, do_rescale=False).pixel_values.mean().item() == pytest.approx(0.2)
    assert processor(image, do_rescale=False).pixel_values.mean().item() == pytest.approx(51)
    with pytest.raises(TryOnError, match="shortest_edge"):
        processor(image, size={"shortest_edge": 64})


@pytest.mark.parametrize("image_size", [(200, 60), (60, 200)])
def test_post_processing_removes_the_padding(image_size):
    image = np.zeros((*image_size, 3), np.uint8)
    image[10:30, 35:55] = 255
    processor = AutoImageProcessor.from_pretrained(BUNDLED / "parser")
    brightness = F.avg_pool2d(processor(image).pixel_values[:, :1], 2)
    outputs = SimpleNamespace(logits=torch.cat([1 - brightness, brightness], 1))
    (label_map,) = processor.post_process_semantic_segmentation(outputs, [image_size])
    assert (label_map.numpy() != (image[..., 0] > 0)).sum() < 25
    with pytest.raises(TryOnError, match="target_sizes"):
        processor.post_process_semantic_segmentation(outputs, image_size)

    processor = BlazePoseImageProcessor(256, 256)
    center = (processor(image).pixel_values[0, 0] > 0.5).nonzero().float().mean(0).flip(0) + 0.5
    outputs = SimpleNamespace(landmarks=F.pad(center, (0, 3)).expand(1, 39, 5), presence=torch.ones(1))
    (pose,) = processor.post_process_pose_estimation(outputs, [image_size])
    assert pose["keypoints"][0].tolist() == pytest.approx([45, 20], abs=1)
