"""Tensor operations: OpenCV against torch, batches against single images, and known values."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from hf_tryon.ops.color import compute_histogram_log_odds, compute_luminance, compute_mean_color
from hf_tryon.ops.conversion import to_array, to_tensor
from hf_tryon.ops.elementwise import compute_magnitude
from hf_tryon.ops.filters import gaussian_blur, upsample_guided
from hf_tryon.ops.inpainting import inpaint_coverage, inpaint_push_pull, inpaint_texture
from hf_tryon.ops.memory_layout import shuffle_pixels, to_channels_first, to_channels_last
from hf_tryon.ops.morphology import dilate_array, dilate_mask, label_components
from hf_tryon.ops.resampling import downsample_image, enlarge_edit, resize_image, sample_image, upsample_image

SEEDS = st.integers(0, 10_000)
LENGTHS = st.integers(1, 130)
OPENCV_OPERATIONS = {
    "resize": lambda image: resize_image(image, (80, 47)),
    "downsample": lambda image: downsample_image(image, 3),
    "upsample": lambda image: upsample_image(image, 3, (3 * image.shape[-2] - 1, 3 * image.shape[-1] - 2)),
    "narrow blur": lambda image: gaussian_blur(image, 0.8),
    "wide blur": lambda image: gaussian_blur(image, 7),
    "dilate": lambda image: dilate_mask(image, 2),
}
BATCHED_OPERATIONS = OPENCV_OPERATIONS | {
    "antialiased resize": lambda image: resize_image(image, (5, 7)),
    "sample": lambda image: sample_image(image, image[..., :2, :6, :5]),
    "luminance": compute_luminance,
    "magnitude": compute_magnitude,
    "mean color": lambda image: compute_mean_color(image, image[..., :1, :, :]),
    "log odds": lambda image: compute_histogram_log_odds(image, 4, image[..., :1, :, :], image[..., 2:, :, :]),
    "push-pull": lambda image: inpaint_push_pull(image, 1.0 * (image[..., :1, :, :] > 0.8), 2),
    "coverage": lambda image: inpaint_coverage(image[..., :1, :, :], image[..., 2:, :, :], 3),
    "guided filter": lambda image: upsample_guided(image, downsample_image(image, 4)[..., :2, :, :]),
    "conversion": lambda image: to_tensor(to_array(image)),
}


def create_random_image(seed, *shape):
    return torch.rand(shape, generator=torch.Generator().manual_seed(seed))


@pytest.mark.parametrize("name", OPENCV_OPERATIONS)
@pytest.mark.parametrize("size", [(37, 26), (1, 2)])
def test_opencv_and_torch_paths_agree(name, size):
    operation, image = OPENCV_OPERATIONS[name], create_random_image(0, 2, *size[::-1]).mT
    torch_result = operation(image.clone().requires_grad_())
    assert torch_result.requires_grad
    assert torch.allclose(operation(image), torch_result, atol=1e-5)
    assert operation(image.to("meta")).shape == torch_result.shape


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
@pytest.mark.parametrize("padding_mode", ["border", "zeros"])
@pytest.mark.parametrize("size", [(37, 26), (1, 2)])
def test_opencv_and_torch_sample_alike_inside_and_outside_the_image(mode, padding_mode, size):
    image, points = create_random_image(0, 2, *size), 3 * create_random_image(1, 2, 30, 21).mT - 1
    points[:, 0, 0] = 1e6
    expected = sample_image(image.double(), points.double(), mode, padding_mode).float()
    torch.testing.assert_close(sample_image(image, points, mode, padding_mode), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", BATCHED_OPERATIONS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=["opencv", "torch"])
def test_a_batch_gives_the_results_of_its_images(name, dtype):
    operation, batch = BATCHED_OPERATIONS[name], create_random_image(0, 2, 4, 3, 19, 14).to(dtype)
    expected = torch.stack([operation(image) for image in batch.flatten(0, 1)]).unflatten(0, (2, 4))
    torch.testing.assert_close(operation(batch), expected)


@pytest.mark.parametrize("shape", [(2, 5, 7, 3), (1, 1, 4, 6), (1, 3, 1, 1)])
def test_memory_formats_keep_the_values(shape):
    features = create_random_image(0, *shape)
    channels_last = to_channels_last(features)
    channels_first = to_channels_first(channels_last)
    assert channels_last.is_contiguous(memory_format=torch.channels_last) and channels_first.is_contiguous()
    assert torch.equal(channels_last, features) and torch.equal(channels_first, features)


@pytest.mark.parametrize("shape", [(2, 8, 7, 3), (1, 4, 1, 1), (1, 4, 1, 5), (1, 4, 5, 1)])
def test_pixel_shuffling_agrees_with_torch(shape):
    features = create_random_image(0, *shape)
    assert torch.equal(shuffle_pixels(features), F.pixel_shuffle(features, 2))


def test_an_enlarged_edit_keeps_the_detail_of_other_pixels():
    photo = to_array(0.2 + 0.6 * create_random_image(0, 3, 40, 60))
    original, alpha = resize_image(to_tensor(photo), (20, 30)), torch.zeros(1, 20, 30)
    edited = original.clone()
    edited[..., :10] -= 20 / 255
    edited[..., 20:], alpha[..., 20:] = 1, 1
    result = enlarge_edit(photo, original, edited, alpha).astype(int)
    assert np.abs(result - photo + 20)[:, :16].max() <= 1
    assert (result == photo)[:, 24:36].all() and (result[:, 44:] == 255).all()


def test_a_single_column_is_resized_like_a_wider_image():
    column = create_random_image(0, 2, 100, 1)
    expected = resize_image(column.repeat(1, 1, 4), (10, 4))[..., :1]
    assert torch.allclose(resize_image(column, (10, 1)), expected, atol=1e-6)


@given(SEEDS, LENGTHS, LENGTHS, st.integers(2, 5))
def test_resampling_agrees_with_torch(seed, height, width, stride):
    image = create_random_image(seed, 2, height, width)
    large = F.interpolate(image[None], scale_factor=stride, mode="bilinear")[0]
    assert torch.allclose(upsample_image(image, stride, large.shape[1:]), large, atol=1e-4)
    assert torch.allclose(resize_image(image, large.shape[1:]), large, atol=1e-4)
    assert torch.allclose(downsample_image(large, stride), F.avg_pool2d(large, stride), atol=1e-5)


@given(SEEDS, LENGTHS, LENGTHS, LENGTHS, st.integers(2, 130))
def test_antialiased_resizing_agrees_with_torch(seed, height, width, new_height, new_width):
    image = create_random_image(seed, 2, height, width)
    expected = F.interpolate(image[None], (new_height, new_width), mode="bilinear", antialias=True)[0]
    assert torch.allclose(resize_image(image, (new_height, new_width)), expected, atol=1e-4)


@given(st.floats(0.3, 9))
def test_blur_preserves_a_linear_gradient(sigma):
    gradient = torch.arange(120.0).expand(1, 40, 120)
    assert torch.allclose(gaussian_blur(gradient, sigma)[..., 40:80], gradient[..., 40:80], atol=1e-3)


@given(SEEDS, LENGTHS, LENGTHS, st.integers(0, 9))
def test_dilation_equals_max_pooling(seed, height, width, radius):
    mask = create_random_image(seed, 1, height, width)
    expected = F.max_pool2d(mask, 2 * radius + 1, 1, radius)
    assert torch.equal(dilate_mask(mask, radius), expected)
    assert np.array_equal(dilate_array(mask[0].numpy() > 0.99, radius), expected[0] > 0.99)


def test_connectivity_decides_whether_diagonal_pixels_are_one_component():
    assert label_components(np.eye(3, dtype=bool))[1].tolist() == [0, 3]
    assert label_components(np.eye(3, dtype=bool), connectivity=4)[1].tolist() == [0, 1, 1, 1]


@given(SEEDS, LENGTHS, LENGTHS)
def test_push_pull_uses_known_pixels_only(seed, height, width):
    known = (create_random_image(seed, 1, height, width) > 0.9).float()
    known[0, 0, 0] = 1
    assert torch.allclose(inpaint_push_pull(torch.where(known > 0, 0.25, 1.0), known), torch.tensor(0.25), atol=1e-3)


def test_texture_inpainting_continues_stripes_through_a_hole():
    stripes = (torch.arange(160) // 5 % 2).float()[None, :, None].expand(3, 160, 160)
    known = torch.ones(1, 160, 160)
    known[:, 60:100, 60:100] = 0
    result = inpaint_texture(stripes * known, known, torch.ones_like(known), px_per_cm=5, patch_cm=5)
    assert (result - stripes)[:, 60:100, 60:100].abs().mean() < 0.1
