"""Folding of batch normalization into a convolution."""

import torch

from hf_tryon.models.unet import create_conv_block


def test_a_frozen_block_equals_its_separate_layers():
    torch.manual_seed(0)
    block, features = create_conv_block(3, 5, kernel_size=4, stride=2), torch.randn(2, 3, 8, 6)
    for tensor in (block[1].weight, block[1].bias, block[1].running_mean, block[1].running_var):
        torch.nn.init.uniform_(tensor, 0.2, 2)
    expected = block.eval()(features)
    torch.testing.assert_close(block.requires_grad_(False)(features), expected)
