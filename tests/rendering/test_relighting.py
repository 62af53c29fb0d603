"""The layout that the relighting model receives, and the color of its skin."""

from dataclasses import replace

import numpy as np
import torch

from hf_tryon.models.relighting.modeling_relighting import LayoutChannel
from hf_tryon.ops.tone_curve import to_tone
from hf_tryon.rendering.appearance import SceneAppearance
from hf_tryon.rendering.output import RenderOutput
from hf_tryon.rendering.relighting import create_relighting_inputs, match_skin_chroma
from tests.garment.drawn_figures import BLUE, RED, draw_figure, fit_body


def test_a_gap_separates_a_forearm_from_the_skin_behind_it():
    image, body = fit_body(*draw_figure(trousers=BLUE, shirt=RED))
    offsets = np.array([(16, 0), (22, 30), (-2, 30), (-11, 30)]) - body.skeleton.arm_joints[1]
    radius = np.full_like(body.arms[1].radius, 3)
    body = replace(body, arms=[body.arms[0], replace(body.arms[1], joint_offsets=offsets, radius=radius)])
    ones = torch.ones_like(body.image[:1])
    rendering = RenderOutput(body, body.image, 0 * ones, ones, ones, 0 * ones, body.mattes)
    layout = create_relighting_inputs(rendering, SceneAppearance.from_image(image, body), 2.5)["layout"][0]
    x, y = body.skeleton.create_grid_cm(body.segmentation.image_size, layout.shape[1:], layout.device)
    skin, distance_cm = layout[LayoutChannel.SKIN][(x - 5).abs() < 2], (y - 30).abs()[(x - 5).abs() < 2]
    assert skin[(distance_cm - 3.6).abs() < 0.3].max() < 0.1
    assert skin[(distance_cm < 2.5) | (distance_cm > 5)].min() > 0.9


def test_generated_skin_takes_the_chroma_of_real_skin_but_not_its_level():
    real_color, known = torch.tensor([0.4, 0.25, 0.2])[:, None, None], torch.zeros(1, 32, 32)
    known[:, :16] = 1
    inputs = {
        "pixel_values": real_color.expand(1, 3, 32, 32),
        "known": known[None],
        "layout": torch.zeros(1, 5, 32, 32),
    }
    predicted = torch.tensor([0.5, 0.36, 0.31])[:, None, None].expand(3, 32, 32)
    matched = to_tone(match_skin_chroma(predicted, 1 - known, inputs, px_per_cm=1))[:, 20, 16]
    assert (matched - to_tone(real_color).flatten()).std() < 0.003
    assert (matched.mean() - to_tone(predicted).mean()).abs() < 0.003
