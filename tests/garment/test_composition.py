"""Lists of garments, layering, and the coverage of the chest."""

import pytest
import torch

from hf_tryon.errors import TryOnError
from hf_tryon.garment.composition import apply_styling, combine_outfits
from tests.garment.drawn_figures import (
    BLACK,
    BLUE,
    GREEN,
    RED,
    SKIN,
    classify_colors,
    extract_drawn_outfit,
    render_on_figure,
)

TARGET_CLOTHES = {"skirt": BLACK, "shirt": BLACK}
CHEST_POINTS = [(x, 15) for x in (-7, 0, 7)]


@pytest.fixture(scope="module")
def top():
    return extract_drawn_outfit("top", trousers=BLACK, top=GREEN)


@pytest.fixture(scope="module")
def vest():
    return extract_drawn_outfit("top", trousers=BLACK, open_vest=RED)


@pytest.fixture(scope="module")
def trousers():
    return extract_drawn_outfit("bottom", trousers=BLUE, top=BLACK)


def test_open_top_does_not_expose_the_chest(vest):
    assert SKIN not in classify_colors(render_on_figure(vest, **TARGET_CLOTHES), *CHEST_POINTS)


def test_underlayer_is_omitted_over_the_target_top(vest, top):
    center = torch.tensor([0.0, 15]).reshape(2, 1, 1)
    assert vest.top.front_panel.sample(center, 2)[3] > 0.99
    assert apply_styling(vest, layering="over").top.front_panel.sample(center, 2)[3] < 0.01
    assert top.top.torso_panels.lined_front is None


def test_outerwear_is_outermost_in_any_order(top, vest, trousers):
    outfit = combine_outfits([apply_styling(vest, layering="over"), trousers, top])
    assert outfit.category == "outfit" and not outfit.top.is_outerwear
    result = render_on_figure(outfit, **TARGET_CLOTHES)
    assert classify_colors(result, (0, 15), (12, 25), (11, 93)) == [GREEN, RED, BLUE]


def test_later_top_is_worn_over_an_earlier_one(top, vest):
    assert classify_colors(render_on_figure(combine_outfits([vest, top]), **TARGET_CLOTHES), (12, 25)) == [GREEN]


def test_two_bottoms_are_rejected(trousers):
    with pytest.raises(TryOnError, match="2 of the garments cover the legs"):
        combine_outfits([trousers, trousers])
