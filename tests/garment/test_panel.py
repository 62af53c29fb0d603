"""Sampling a panel at the scale of an image."""

import numpy as np
import pytest
import torch

from hf_tryon.garment.structures import Panel, create_panel_grid


@pytest.mark.parametrize("px_per_cm", [3.4, 4.2, 4.7])
def test_stripes_that_are_too_fine_for_an_image_do_not_alias(px_per_cm):
    origin_cm, size_cm = np.zeros(2), np.full(2, 20.0)
    x = create_panel_grid(origin_cm, size_cm, 12, torch.device("cpu"))[:1]
    stripes = 0.5 + 0.4 * torch.sin(2 * torch.pi * 0.75 * px_per_cm * x)
    panel = Panel(stripes.expand(5, -1, -1).contiguous(), origin_cm, size_cm)
    pixels = panel.sample(create_panel_grid(origin_cm, size_cm, px_per_cm, x.device), px_per_cm)
    assert pixels[0, :, 4:-4].std() < 0.25 * stripes.std()
