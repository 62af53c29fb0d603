"""The response of colors to shading."""

import torch
from hypothesis import given
from hypothesis import strategies as st

from hf_tryon.ops.tone_curve import apply_shading, from_tone, to_tone


def shade_color(color, shading):
    return apply_shading(torch.tensor(color)[:, None, None], torch.full((1, 1, 1), shading)).flatten()


@given(st.tuples(*[st.floats(0, 1)] * 3), st.floats(-1.5, 1.5))
def test_shading_is_an_offset_in_tone(color, shading):
    expected = from_tone(to_tone(torch.tensor(color)) + shading).clamp(0, 1)
    assert torch.allclose(shade_color(color, shading), expected, atol=1e-5)
    assert torch.equal(shade_color(color, 0.0), torch.tensor(color))


def test_a_shadow_on_skin_is_more_saturated_than_a_highlight():
    shadow, highlight = (shade_color((0.8, 0.6, 0.5), shading) for shading in (-0.4, 0.3))
    assert shadow[0] / shadow[2] > 1.1 * 0.8 / 0.5
    assert highlight[0] / highlight[2] < 0.92 * 0.8 / 0.5


def test_shading_is_a_log_gain_on_gray_and_weaker_on_white():
    gray, white = ((shade_color((level,) * 3, -0.1)[0] / level).log() for level in (0.5, 0.95))
    assert abs(gray + 0.1) < 0.005
    assert -0.04 < white < -0.02
