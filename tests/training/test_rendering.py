import numpy as np
import pytest
from PIL import Image

from hf_tryon import examples
from hf_tryon.training.rendering.mesh import Label, SkinnedMesh
from hf_tryon.training.rendering.rasterizer import rasterize_triangles
from hf_tryon.training.rendering.scene import render_meshes

QUAD = np.array([[0, 1, 2], [0, 2, 3]])


def create_square(low: float, high: float, depth: float) -> np.ndarray:
    return np.array([[low, low, depth], [high, low, depth], [high, high, depth], [low, high, depth]], float)


def test_a_square_covers_each_of_its_pixels_once_and_interpolates_exactly() -> None:
    points = create_square(1.5, 5.5, 0)
    fragments = rasterize_triangles(points, QUAD, 9, 7)
    expected = [(column, row) for row in range(2, 6) for column in range(2, 6)]
    assert fragments.pixels.tolist() == [9 * row + column for column, row in expected]
    np.testing.assert_allclose(fragments.interpolate_values(points[:, :2]), expected)


def test_the_nearer_triangle_wins_whatever_the_order_or_winding() -> None:
    points, faces = np.r_[create_square(-5, 20, 2), create_square(1.5, 5.5, 1)], np.r_[QUAD, QUAD + 4]
    expected = np.pad(np.ones((4, 4)), 2, constant_values=2)
    for ordered_faces in (faces, faces[::-1], faces[:, ::-1]):
        np.testing.assert_allclose(
            rasterize_triangles(points, ordered_faces, 8, 8).interpolate_values(points[:, 2:]).reshape(8, 8), expected
        )


def test_degenerate_and_offscreen_triangles_draw_nothing() -> None:
    assert not len(rasterize_triangles(create_square(-9, -2, 0), QUAD, 8, 8).pixels)
    assert not len(rasterize_triangles(create_square(0, 5, 0), np.array([[0, 2, 2]]), 8, 8).pixels)


def test_labels_are_aligned_with_the_image() -> None:
    red, points = np.tile([1.0, 0, 0], (4, 1)), create_square(0.1, 9.9, 0)[:, [0, 2, 1]]
    patch = SkinnedMesh(points, QUAD, np.ones((4, 1)), np.full(4, Label.TOP), red, np.asarray)
    rendered = render_meshes([patch], np.eye(3, 4)[None], (30, 40), top_cm=20, span_cm=40)
    assert set(np.unique(rendered.labels)) == {Label.BACKGROUND, Label.TOP}
    assert (rendered.labels[11:19, 16:24] == Label.TOP).all()
    assert (rendered.image[11:19, 16:24] > 150).all((0, 1)).tolist() == [True, False, False]
    assert (rendered.image[rendered.labels == Label.BACKGROUND, 1] > 50).all()


def test_the_example_person_renders_as_the_bundled_photo() -> None:
    pytest.importorskip("anny")
    from hf_tryon.training.rendering.__main__ import create_person, render_upper_body

    body_mesh, meshes = create_person()
    image = render_upper_body(body_mesh, meshes, body_mesh.compute_standing_transforms(11), (96, 128))
    assert np.abs(image - np.asarray(Image.open(examples.PERSON).reduce(8), float)).mean() < 3
