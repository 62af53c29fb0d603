"""A top's sewing pattern, drafted from its five measurements, and the initial positions of its pieces on a body."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import ConvexHull

from hf_tryon.sizing.measurements import GarmentSize
from hf_tryon.training.rendering.body_mesh import BodyMesh
from hf_tryon.training.rendering.mesh import normalize_vectors, smooth_step

# The mesh, in cells of about 3 cm: across a panel, along a shoulder seam, down an armhole, and from there to the hem.
PANEL_COLUMN_COUNT = 16
SHOULDER_CELL_COUNT = 4
ARMHOLE_CELL_COUNT = 7
LOWER_CELL_COUNT = 15
SLEEVE_CELL_CM = 4
MAX_PANEL_ARM_WEIGHT = 0.15  # of the skin that the front and the back start outside of
SECTION_HALF_HEIGHT_CM = 3  # of the slab of vertices that gives a cross section
BACK_DROP_CM = 2  # of the neckline, below where it meets the shoulder seam
HEM_CURVE_CM = 1.5  # how much a hem rises to the side seams, where cloth droops; the front is let down for the chest
NECK_HALF_WIDTH_RATIO = 0.19  # a round neckline's half width, and its drop in front, over its circumference


@dataclass(frozen=True)
class PatternStyle:
    """The proportions that all sizes of one garment have in common.

    Args:
        waist, hem: Their widths divided by the chest's.
        cap: The height of the sleeve cap divided by the armhole's length.
        taper: The width at the wrist divided by that at the biceps.
        slope: The slope of the shoulder seam.
    """

    waist: float = 1.0
    hem: float = 1.0
    cap: float = 0.45
    taper: float = 0.58
    slope: float = 0.42


@dataclass(frozen=True)
class PatternPiece:
    """A grid of vertex indices `index` (rows, columns), with 2D pattern `coordinates` (rows, columns, 2)."""

    index: np.ndarray
    coordinates: np.ndarray

    @property
    def faces(self) -> np.ndarray:
        """(F, 3) vertex indices, with two triangles per cell."""
        corners = np.stack([self.index[:-1, :-1], self.index[1:, :-1], self.index[1:, 1:], self.index[:-1, 1:]], -1)
        return corners[..., [0, 1, 2, 0, 2, 3]].reshape(-1, 3)

    def get_links(self, row_offset: int, column_offset: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the vertex pairs (N, 2) that are the given numbers of cells apart, and their distances (N,)."""
        vertices = np.dstack([self.index, self.coordinates])[:, :: -1 if column_offset < 0 else 1]
        first = vertices[: len(vertices) - row_offset, : vertices.shape[1] - abs(column_offset)]
        second = vertices[row_offset:, abs(column_offset) :]
        pairs = np.stack([first[..., 0], second[..., 0]], -1).reshape(-1, 2).astype(int)
        offsets = first[..., 1:] - second[..., 1:]
        return pairs, np.linalg.norm(offsets, axis=-1).ravel()


@dataclass(frozen=True)
class SewingPattern:
    """Pieces are sewn by sharing vertices. Sleeves are those at -x and +x, and their first row is the armhole."""

    front: PatternPiece
    back: PatternPiece
    sleeves: tuple[PatternPiece, PatternPiece]

    @classmethod
    def from_size(cls, size: GarmentSize, style: PatternStyle) -> "SewingPattern":
        assert size.length and size.sleeve and size.shoulder and size.width and size.neck
        dimensions_cm = size.length, size.shoulder / 2, size.width / 2, NECK_HALF_WIDTH_RATIO * size.neck
        front, back = (_draft_panel(*dimensions_cm, drop, style) for drop in (dimensions_cm[3], BACK_DROP_CM))
        front_indices = np.arange(front[..., 0].size).reshape(front.shape[:2])
        is_shared = np.zeros(front_indices.shape, bool)
        is_shared[0, : SHOULDER_CELL_COUNT + 1] = is_shared[0, -SHOULDER_CELL_COUNT - 1 :] = True
        is_shared[ARMHOLE_CELL_COUNT:, [0, -1]] = True
        new_indices = front_indices.size + np.cumsum(~is_shared).reshape(is_shared.shape) - 1
        back_indices = np.where(is_shared, front_indices, new_indices)

        armhole_cm = float(np.linalg.norm(np.diff(front[: ARMHOLE_CELL_COUNT + 1, 0], axis=0), axis=1).sum())
        coordinates = _draft_sleeve(size.sleeve, armhole_cm, style)
        sleeves = []
        count = back_indices.max() + 1
        for column in (0, -1):
            armhole = np.r_[front_indices[ARMHOLE_CELL_COUNT:0:-1, column], back_indices[:ARMHOLE_CELL_COUNT, column]]
            lower_rows = count + np.arange((len(coordinates) - 1) * len(armhole)).reshape(-1, len(armhole))
            index = np.vstack([armhole, lower_rows])
            sleeves.append(PatternPiece(np.c_[index, index[:, 0]], coordinates))
            count = index.max() + 1
        return cls(PatternPiece(front_indices, front), PatternPiece(back_indices, back), (sleeves[0], sleeves[1]))

    @property
    def pieces(self) -> list[PatternPiece]:
        return [self.front, self.back, *self.sleeves]

    @property
    def on_sleeve(self) -> np.ndarray:
        """(V,) bool."""
        return np.arange(self.sleeves[1].index.max() + 1) > self.back.index.max()

    @property
    def on_shoulder(self) -> np.ndarray:
        """(V,) bool: the yoke and the sleeve caps, which collide with both the torso and the arms."""
        parts = [piece.index[:3] for piece in (self.front, self.back)]
        parts += [sleeve.index[:3, ARMHOLE_CELL_COUNT - 2 : ARMHOLE_CELL_COUNT + 3] for sleeve in self.sleeves]
        return np.isin(np.arange(len(self.on_sleeve)), np.concatenate(parts, None))

    @property
    def side_seams(self) -> list[PatternPiece]:
        """The cells on both sides of each side seam, which get bending links too."""
        seams = []
        for inner, edge in ((1, 0), (-2, -1)):
            index = np.c_[self.front.index[:, [inner, edge]], self.back.index[:, inner]]
            near = self.front.coordinates[:, inner]
            seam = self.front.coordinates[:, edge]
            coordinates = np.stack([near, seam, 2 * seam - near], 1)
            seams.append(PatternPiece(index[ARMHOLE_CELL_COUNT:], coordinates[ARMHOLE_CELL_COUNT:]))
        return seams

    def compute_initial_points(self, body_mesh: BodyMesh) -> np.ndarray:
        """Return approximate positions (V, 3) around `body_mesh` in its rest pose."""
        points = np.zeros((len(self.on_sleeve), 3))
        neck = body_mesh.joints["neck01"]
        joint = body_mesh.joints["upperarm01.L"]
        torso = body_mesh.get_torso_points(MAX_PANEL_ARM_WEIGHT)
        angle_fractions = np.linspace(-1, 1, PANEL_COLUMN_COUNT + 1)
        yoke = np.linspace(0, 1, ARMHOLE_CELL_COUNT + 1)[:, None]
        for piece, sign in ((self.front, -1), (self.back, 1)):
            drops = piece.coordinates[ARMHOLE_CELL_COUNT:, 0, 1]
            heights = np.minimum(neck[2] + 2 - drops, joint[2] - 12 - (drops - drops[0]))
            rings = np.stack([_sample_torso_outline(torso, height, angle_fractions, sign) for height in heights])
            x, drop = piece.coordinates[0].T
            neck_x = x[-SHOULDER_CELL_COUNT - 1]
            x = np.interp(np.abs(x), [0, neck_x, x[-1]], [0, neck_x, joint[0] + 2]) * np.sign(x)
            y = np.interp(np.abs(x), [8, joint[0]], [neck[1], joint[1]])
            y += sign * 8 * np.sqrt((1 - (x / x[SHOULDER_CELL_COUNT]) ** 2).clip(0))
            top = np.c_[x, y, neck[2] + 3 - np.minimum(drop, np.interp(np.abs(x), [6, 9], [7, 3]))]
            upper = top + yoke[..., None] * (rings[0] - top)
            upper[..., 1] += sign * np.sin(np.pi * yoke**0.7) * (4 + 5 * angle_fractions**2)
            points[piece.index] = np.concatenate([upper[:-1], rings])
        for sleeve, side in zip(self.sleeves, "RL", strict=True):
            points[sleeve.index[1:]] = _compute_sleeve_points(
                body_mesh, side, sleeve.coordinates[1:], points[sleeve.index[0]]
            )
        return points


def _draft_panel(
    length: float, shoulder: float, chest: float, neck: float, drop: float, style: PatternStyle
) -> np.ndarray:
    """Return the front or back (rows, columns, 2), from half widths. y is 0 where neckline and shoulder seam meet."""
    angle = np.linspace(0, np.pi, PANEL_COLUMN_COUNT - 2 * SHOULDER_CELL_COUNT + 1)
    seam = np.linspace(shoulder, neck, SHOULDER_CELL_COUNT + 1)[:-1]
    top_x = np.r_[-seam, -neck * np.cos(angle), seam[::-1]]
    top_y = np.where(np.abs(top_x) > neck, style.slope * (np.abs(top_x) - neck), 0)
    top_y[SHOULDER_CELL_COUNT:-SHOULDER_CELL_COUNT] = drop * np.sin(angle)
    armpit = 12 + chest / 2  # a pattern-drafting convention: 25 cm down on a top 52 cm wide
    yoke = np.linspace(0, 1, ARMHOLE_CELL_COUNT + 1)[:-1, None]
    column_fractions = np.linspace(-1, 1, PANEL_COLUMN_COUNT + 1)
    half_width = shoulder + (chest - shoulder) * yoke**3 - np.sin(np.pi * yoke)
    upper = (
        half_width * (top_x / shoulder + yoke * (column_fractions - top_x / shoulder)),
        top_y + yoke * (armpit - top_y),
    )
    y = np.linspace(armpit, length + BACK_DROP_CM, LOWER_CELL_COUNT + 1)[:, None]
    hem_curve = 0.3 * (drop - BACK_DROP_CM) * (1 - column_fractions**2) - HEM_CURVE_CM * column_fractions**2
    hem = np.linspace(0, 1, LOWER_CELL_COUNT + 1)[:, None] * hem_curve
    lower = chest * np.interp(y, [armpit, 43, 64], [1, style.waist, style.hem]) * column_fractions, y + hem
    return np.concatenate([np.stack(upper, -1), np.stack(lower, -1)])


def _draft_sleeve(length: float, armhole: float, style: PatternStyle) -> np.ndarray:
    """Return a sleeve (rows, columns, 2), from underarm seam to underarm seam. y is 0 at the top of the cap."""
    cap = style.cap * armhole
    lateral = np.linspace(-1, 1, 2 * ARMHOLE_CELL_COUNT + 1)
    seam = cap * (1 - np.cos(np.pi * lateral)) / 2
    y = seam + np.linspace(0, 1, 3 + round(length / SLEEVE_CELL_CM))[:, None] ** 1.3 * (length - seam).clip(1.5)
    biceps = 0.98 * np.sqrt(armhole**2 - cap**2)
    return np.stack([biceps * lateral * np.interp(y, [cap, 60], [1, style.taper]), y], -1)


def _sample_torso_outline(torso: np.ndarray, height: float, angle_fractions: np.ndarray, sign: int) -> np.ndarray:
    """Return points on the front or back half of the convex hull of `torso` at `height`."""
    level = torso[np.abs(torso[:, 2] - height) < SECTION_HALF_HEIGHT_CM, :2]
    center = (level.max(0) + level.min(0)) / 2
    half_size = np.ptp(level, axis=0) / 2
    rays = half_size * np.c_[np.sin(angle_fractions * np.pi / 2), sign * np.cos(angle_fractions * np.pi / 2)]
    edges = ConvexHull(level - center).equations
    ray_scales = (-edges[:, 2] / (rays @ edges[:, :2].T).clip(1e-6)).min(1, keepdims=True)
    return np.c_[center + 1.03 * ray_scales * rays, np.full(len(angle_fractions), height)]


def _compute_sleeve_points(body_mesh: BodyMesh, side: str, coordinates: np.ndarray, armhole: np.ndarray) -> np.ndarray:
    """Return the positions of a sleeve's rows on a cylinder around the arm, blended into the `armhole`."""
    bone_names = "upperarm01", "lowerarm01", "wrist", "finger3-3"
    bones = np.array([body_mesh.joints[f"{name}.{side}"] for name in bone_names])
    bone_positions_cm = np.r_[0, np.linalg.norm(np.diff(bones, axis=0), axis=1).cumsum()]
    axis = np.stack([np.interp(coordinates[..., 1] - 2, bone_positions_cm, values) for values in bones.T], -1)
    tangent = normalize_vectors(np.diff(bones[:3], axis=0))[(coordinates[..., 1] > bone_positions_cm[1]).astype(int)]
    backward = normalize_vectors((0, 1, 0) - tangent * tangent[..., 1:2])
    upward = np.cross(tangent, backward) * np.sign(bones[0, 0])
    angle = np.linspace(-np.pi, np.pi, coordinates.shape[1])[:, None]
    tube = axis + np.interp(coordinates[..., 1:], [15, 50], [8, 5]) * (
        np.cos(angle) * upward + np.sin(angle) * backward
    )
    return armhole + smooth_step(coordinates[..., 1:] - coordinates[:1, :, 1:], -4, 4) * (tube - armhole)
