"""The template of plain trousers between the waistband and the thighs: their fly and their creases."""

import numpy as np
import torch
from torch import Tensor

from hf_tryon.body.body_model import Body
from hf_tryon.garment.source import remove_fringe
from hf_tryon.garment.worn.sampler import WornSampler
from hf_tryon.ops.elementwise import linear_step
from hf_tryon.ops.filters import blur_weighted
from hf_tryon.ops.tone_curve import to_tone
from hf_tryon.rendering.part_frames import create_hip_frame

TEMPLATE_SIZE = 176, 144
PX_PER_CM = 4
BROAD_SIGMA_CM = 2.5
MAX_RELIEF = 0.35
LATERAL_FADE_RANGE = 0.45, 0.3  # from the center, in widths of the frame; beyond it are the outline and the pockets
BELT_HEIGHT_CM = 5.5
RELIEF_GAIN = 1.6  # the training photos are softly lit
BOTTOM_FADE_RANGE = 1, 0.85


def extract_hip_relief(body: Body) -> Tensor:
    """Return the tone offset (1, H, W) of the trousers that `body` wears, whose waistband must be visible."""
    frame = create_hip_frame(body, float(np.median(body.torso.waistband)) + BELT_HEIGHT_CM)
    grid = frame.create_grid_cm(*TEMPLATE_SIZE, body.image.device)
    layers = WornSampler(body).sample(grid.permute(1, 2, 0).cpu().numpy())
    x, y = frame.to_unit(grid)
    cloth = remove_fringe(layers.below_garment, 2 * PX_PER_CM)
    tone = to_tone(layers.color).mean(0, keepdim=True)
    detail = tone - blur_weighted(tone, cloth, BROAD_SIGMA_CM * PX_PER_CM)
    relief = MAX_RELIEF * torch.tanh(RELIEF_GAIN * detail / MAX_RELIEF)
    return relief * cloth * linear_step((x - 0.5).abs(), *LATERAL_FADE_RANGE) * linear_step(y, *BOTTOM_FADE_RANGE)
