"""Print detection, and what inpainting and length changes do to a print."""

import numpy as np
import torch

from hf_tryon.body.anthropometry import TORSO_COLUMNS_CM
from hf_tryon.garment.hem import Hem, estimate_stretch_capacity
from hf_tryon.garment.print_detection import detect_print, remove_print
from hf_tryon.ops.inpainting import inpaint_texture

PX_PER_CM = 6
ROWS_CM, COLUMNS_CM = (
    start + (np.arange(length * PX_PER_CM) + 0.5) / PX_PER_CM for start, length in ((-20, 92), (-18, 36))
)
Y, X = (torch.tensor(values).float()[None] for values in np.meshgrid(ROWS_CM, COLUMNS_CM, indexing="ij"))
CLOTH = ((Y > -8) & (Y < 40)).float()


def draw_on_white(ink):
    return (0.95 - 0.8 * ink.float()).expand(3, -1, -1)


def detect_ink(ink):
    return detect_print(draw_on_white(ink), CLOTH, (X.abs() > 9).float(), PX_PER_CM)


def test_length_is_added_below_lettering():
    lettering = (X.abs() < 8) & (Y > 8) & (Y < 28) & (Y % 4 < 2)
    hem = Hem(np.full(len(TORSO_COLUMNS_CM), 40.0), 0)
    row_changes, tail_cm = hem.distribute_length_change(
        estimate_stretch_capacity(draw_on_white(lettering), CLOTH, detect_ink(lettering), ROWS_CM, hem), 18
    )
    assert row_changes[9:25].max() < 0.1
    assert np.isclose(row_changes.sum() + tail_cm, 18)


def test_block_is_detected_whole():
    block = (X.abs() < 11) & (Y > 3) & (Y < 10)
    assert detect_ink(block)[block].min() > 0.9
    assert not detect_ink(block)[Y > 20].any()


def test_scattered_motifs_are_not_a_print():
    motifs = ((X + 7 * (Y // 13)) % 14 < 3) & (Y % 13 < 3)
    assert not detect_ink(motifs).any()


def test_color_blocks_are_not_a_print():
    assert not detect_ink((Y > 8) & (Y < 20))[(Y > 0) & (Y < 36)].any()


def test_hole_beside_a_print_is_inpainted_with_plain_fabric():
    ink, hole = (X.abs() < 10) & (Y > 3) & (Y < 14), (X > 10) & (Y > 0) & (Y < 20)
    known = CLOTH * ~hole
    filled = inpaint_texture(draw_on_white(ink | hole), known, CLOTH, PX_PER_CM, 5, print_mask=detect_ink(ink))
    assert filled[0][(hole & (X > 10.5))[0]].min() > 0.85
    assert torch.equal(filled * known, draw_on_white(ink) * known)


def test_removed_print_is_not_filled_with_a_nearby_color_block():
    logo, band = (X.abs() < 15) & (Y > -2) & (Y < 18), Y > 20
    result = remove_print(draw_on_white(logo | band), CLOTH, logo.float(), PX_PER_CM)
    assert result[:, logo[0]].min() > 0.85


def test_stripes_continue_where_a_print_is_removed():
    stripes = Y % 2 < 1
    logo = (X.abs() < 6) & (Y > 8) & (Y < 18)
    result = remove_print(draw_on_white(stripes | logo), CLOTH, logo.float(), PX_PER_CM)
    assert (result - draw_on_white(stripes))[:, logo[0]].abs().mean() < 0.1
