"""The folds of a tube of jersey around a straight limb or torso, as the minimum of its elastic energy.

The mesh is much finer than that of `training.rendering.cloth_simulation`, which resolves only a garment's outline.
A bent joint is simulated straight, with slack on its inner side, so the result is in a panel's own coordinates.
Points are in cm, with y down the axis and z toward the camera. Angles are in radians from the front, toward +x.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

MAX_ANGLE = 2.1  # the back is not simulated
PROFILE_SIGMA_CM = 2
INITIAL_EASE_FRACTION = 0.6
NOISE_SIGMAS_CM = 3, 4.5  # along the tube and around it
SLACK_DEVIATION = 0.4  # relative
BUCKLING_DEVIATION_CM = 0.2
# Stiffnesses, relative to that along the tube.
SHEAR_STIFFNESS, CONTACT_STIFFNESS = 0.4, 0.3
EDGE_STIFFNESSES = 3e-3, 0.1  # of the springs that hold an edge: across the axis, and along it
THICKNESS_SCHEDULE = 4, 2, 1  # thicker cloth settles the broad folds first
ITERATION_COUNT = 200
FRONT_LIGHT = -0.2, -0.4, 0.9
SIDE_LIGHT = -0.75, -0.2, 0.63  # vertical folds hardly show in the other


class Slack(NamedTuple):
    """A Gaussian patch in which the cloth is `length_cm` longer than the body."""

    length_cm: float
    y_cm: float
    y_sigma_cm: float
    angle: float = 0
    angle_sigma: float = np.inf


@dataclass(frozen=True)
class Tube:
    """
    Attributes:
        knots_cm: Increasing y.
        cloth_radii_cm, body_radii_cm: The half widths at those knots.
        depth_ratio: The depth over the width.
        cell_cm: The mesh's resolution.
        thickness_cm: The square root of the bending stiffness.
        hoop_stiffness: Around the tube, relative to that along it.
        gravity: The strain per cm of hanging cloth.
        friction: The stiffness of a spring to the initial position, which keeps folds where their slack is.
        twist: The rotation of the lower end.
        light: The direction toward the light.
        sag_ratio: A ridge sags by this multiple of its height, which the mesh is too coarse to simulate.
    """

    knots_cm: tuple[float, ...]
    cloth_radii_cm: tuple[float, ...]
    body_radii_cm: tuple[float, ...]
    slack: tuple[Slack, ...] = ()
    depth_ratio: float = 1
    cell_cm: float = 0.5
    thickness_cm: float = 0.013
    hoop_stiffness: float = 0.02
    gravity: float = 2e-4
    friction: float = 5e-5
    twist: float = 0
    light: tuple[float, float, float] = FRONT_LIGHT
    sag_ratio: float = 1.1


def simulate_tube(tube: Tube, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the vertices (3, rows, columns) of the cloth with folds, and without."""
    random = np.random.default_rng(seed)
    y = np.arange(tube.knots_cm[0], tube.knots_cm[-1], tube.cell_cm)[:, None]
    cloth_radius, body_radius = (
        ndimage.gaussian_filter1d(np.interp(y, tube.knots_cm, radii), PROFILE_SIGMA_CM / tube.cell_cm, 0)
        for radii in (tube.cloth_radii_cm, tube.body_radii_cm)
    )
    column_count = round(MAX_ANGLE * (1 + tube.depth_ratio) * cloth_radius.mean() / tube.cell_cm)
    angles, progress = np.linspace(-MAX_ANGLE, MAX_ANGLE, column_count), np.linspace(0, 1, len(y))[:, None]

    def create_surface(radius: np.ndarray, twist: float = 0) -> np.ndarray:
        angle = angles + twist * progress
        return np.stack([radius * np.sin(angle), y + 0 * angle, tube.depth_ratio * radius * np.cos(angle)])

    def create_noise() -> np.ndarray:
        noise = random.normal(size=(len(y), column_count))
        noise = ndimage.gaussian_filter(noise, np.divide(NOISE_SIGMAS_CM, tube.cell_cm))
        return noise / noise.std()

    strain = np.zeros((len(y), column_count))
    for slack in tube.slack:
        distance = np.hypot((y - slack.y_cm) / slack.y_sigma_cm, (angles - slack.angle) / slack.angle_sigma)
        strain += slack.length_cm / (slack.y_sigma_cm * np.sqrt(2 * np.pi)) * np.exp(-(distance**2) / 2)
    strain *= 1 + SLACK_DEVIATION * create_noise()
    widths = np.linalg.norm(np.diff(create_surface(cloth_radius), axis=2), axis=0)
    heights = np.linalg.norm(np.diff(create_surface(body_radius), axis=1), axis=0) * (1 + strain[1:])
    radius = body_radius + INITIAL_EASE_FRACTION * (cloth_radius - body_radius)
    smooth, start = (create_surface(radius + cm * create_noise(), tube.twist) for cm in (0, BUCKLING_DEVIATION_CM))
    springs = np.full(smooth.shape, tube.friction)
    springs[::2, [0, -1]] = springs[::2, :, [0, -1]] = EDGE_STIFFNESSES[0]
    springs[1, [0, -1]] = EDGE_STIFFNESSES[1]

    points, *constants = (torch.tensor(x).float() for x in (start, smooth, springs, widths, heights, body_radius))
    for factor in THICKNESS_SCHEDULE:
        optimizer = torch.optim.LBFGS(
            [points.requires_grad_()], 1, ITERATION_COUNT, history_size=6, line_search_fn="strong_wolfe"
        )
        optimizer.step(partial(_backpropagate_energy, tube, factor * tube.thickness_cm, points, *constants))
    return points.detach().numpy(), smooth


def _backpropagate_energy(
    tube: Tube,
    thickness_cm: float,
    points: Tensor,
    anchors: Tensor,
    springs: Tensor,
    widths: Tensor,
    heights: Tensor,
    body_radius: Tensor,
) -> Tensor:
    """Return the energy of `points`, whose cells have `widths` and `heights` at rest, and set its gradient."""
    across, along = points.diff(dim=2) / widths, points.diff(dim=1) / heights
    hoop_strain, axial_strain = ((tangents.square().sum(0) - 1) / 2 for tangents in (across, along))
    shear = ((across[:, 1:] + across[:, :-1]) * (along[..., 1:] + along[..., :-1])).sum(0) / 4
    penetration = (body_radius - torch.hypot(points[0], points[2] / tube.depth_ratio)).relu()
    bending = (thickness_cm / tube.cell_cm) ** 2
    terms = [
        (1, axial_strain),
        (tube.hoop_stiffness, hoop_strain),
        (SHEAR_STIFFNESS, shear),
        (CONTACT_STIFFNESS, penetration),
    ]
    terms += [(bending, across.diff(dim=2)), (bending, along.diff(dim=1)), (2 * bending, across.diff(dim=1))]
    offsets = points - anchors
    energy = (springs * offsets.square()).sum() - tube.gravity * offsets[1].sum()
    energy = sum((stiffness * values.square().sum() for stiffness, values in terms), energy)
    points.grad = torch.autograd.grad(energy, points)[0]
    return energy.detach()
