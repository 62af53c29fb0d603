"""What a garment source provides: partial observations of each panel, which extraction completes."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from hf_tryon.body.anthropometry import SLEEVE_CAP_CM, WRIST_CM
from hf_tryon.body.illumination import Light
from hf_tryon.body.limb_coordinates import MAX_SLEEVE_RADIUS_CM
from hf_tryon.body.torso_fitting import Torso
from hf_tryon.garment.hem import Hem
from hf_tryon.garment.limb_profile import LimbProfile
from hf_tryon.garment.panel_inpainting import inpaint_panel
from hf_tryon.garment.structures import Panel
from hf_tryon.ops.elementwise import linear_step
from hf_tryon.ops.filters import gaussian_blur
from hf_tryon.ops.inpainting import inpaint_push_pull
from hf_tryon.ops.morphology import dilate_mask

OVERSAMPLING = 1.2  # panel scale over image scale; rendering samples a panel again, which blurs it
MAX_OVERSAMPLED_PX_PER_CM = 9.5  # about the scale of a half-body photo, for which a finer panel is reduced again
PANEL_PX_PER_CM_RANGE = 5, 14
FRINGE_CM = 0.3  # width of an edge within which the garment's color is mixed with its surroundings
MIN_CLOTH_ALPHA = 0.7
OCCLUDER_SHADOW_CM = 0.6  # width of the shadow of an arm or a bag on the garment
ARM_MARGIN_CM = 1.2  # beside an arm, the parser labels fingers and gaps as cloth
PREVIEW_SIZE_PX = 512
MAX_SMOOTH_FILL_CM = 0.5  # a narrower hole needs no texture
MIN_PATCHED_AREA_CM2 = 4

TORSO_PANEL_ORIGIN_CM = np.array([-30.0, -20.0])
TORSO_PANEL_SIZE_CM = np.array([60.0, 92.0])
SLEEVE_PANEL_ORIGIN_CM = np.array([-MAX_SLEEVE_RADIUS_CM, SLEEVE_CAP_CM])
SLEEVE_PANEL_SIZE_CM = np.array([2 * MAX_SLEEVE_RADIUS_CM, WRIST_CM + 8 - SLEEVE_CAP_CM])
MAX_COLLAR_HEIGHT_CM = 7  # above the base of the neck
DRESS_OVERLAP_CM = 8  # the lower half of a dress is observed from this far above its waist
MIN_OUTERWEAR_PROBABILITY = 0.9
MIN_SLEEVE_LENGTH_CM = 7  # a shorter worn sleeve is part of the torso panel


def get_panel_scale(image_px_per_cm: float) -> float:
    """Return the pixels per cm of the panels for a source image with a scale of `image_px_per_cm`."""
    oversampled = min(OVERSAMPLING * image_px_per_cm, max(image_px_per_cm, MAX_OVERSAMPLED_PX_PER_CM))
    return float(np.clip(oversampled, *PANEL_PX_PER_CM_RANGE))


def normalize_torso_points(x: Tensor, y: Tensor) -> Tensor:
    """Convert (1, H, W) body coordinates to the (2, H, W) unit coordinates of the torso panel."""
    origin, size = TORSO_PANEL_ORIGIN_CM, TORSO_PANEL_SIZE_CM
    return torch.cat([(x - origin[0]) / size[0], (y - origin[1]) / size[1]])


def remove_fringe(mask: Tensor, px_per_cm: float) -> Tensor:
    """Erode `mask` (1, H, W) by about `FRINGE_CM`, to the pixels whose color is unmixed."""
    return linear_step(gaussian_blur(mask, 0.6 * FRINGE_CM * px_per_cm), 0.88, 0.99)


@dataclass(frozen=True)
class PanelObservation:
    """A panel as its source shows it. `color` is (3, H, W), and the masks are (1, H, W).

    Attributes:
        alpha: The outline, already completed under occluders.
        coverage: See `Panel`.
        known: Where `color` is the garment's.
        fill_mask: Where texture must be inpainted if it is not `known`.
        source_mask: Where inpainting may copy patches from.
        context_mask: Where `color` is a neighboring panel's. It is kept, and has no effect on inpainting.
    """

    color: Tensor
    alpha: Tensor
    coverage: Tensor
    known: Tensor
    fill_mask: Tensor
    source_mask: Tensor
    context_mask: Tensor | None = None

    @property
    def visible_fraction(self) -> float:
        """The fraction of the area to be textured that the source shows."""
        area = self.alpha * self.fill_mask.maximum(self.known)
        return float((area * self.known).sum() / (area.sum() + 1))

    def get_holes(self, px_per_cm: float) -> Tensor:
        """Return the (1, H, W) mask of the hidden pixels that are too far from a known one for a smooth fill."""
        return self.fill_mask * ((self.alpha > 0) & (dilate_mask(self.known, MAX_SMOOTH_FILL_CM * px_per_cm) < 0.5))

    def complete_pixels(self, px_per_cm: float, patch_size_cm: float, print_mask: Tensor | None = None) -> Tensor:
        """Return the (5, H, W) pixels of the panel. Inpainting does not copy from `print_mask`."""
        fill_mask = self.get_holes(px_per_cm)
        if fill_mask.sum() < MIN_PATCHED_AREA_CM2 * px_per_cm**2:
            color = inpaint_push_pull(self.color, self.known, 2).lerp(self.color, self.known)
        else:
            color = inpaint_panel(
                self.color, self.known, fill_mask, px_per_cm, patch_size_cm, self.source_mask, print_mask
            )
        if self.context_mask is not None:
            color = color.lerp(self.color, self.context_mask)
        return torch.cat([color, self.alpha, self.coverage])


@dataclass(frozen=True)
class TorsoObservation:
    """`cloth` spans the torso panel, and `neck_opening` (1, H, W) is the skin inside its neckline.

    For `skin_relief`, see `UpperGarment`.
    """

    cloth: PanelObservation
    neck_opening: Tensor
    hem: Hem
    skin_relief: Panel | None = None


@dataclass(frozen=True)
class SleeveObservation:
    """`cloth` spans the sleeve panel, or is None on a sleeveless top. `side` is the index of the source's arm.

    For `arm_radius` and `cuff_cm`, see `Sleeve`.
    """

    cloth: PanelObservation | None
    arm_radius: np.ndarray
    side: int = 0
    cuff_cm: float = 0


@dataclass(frozen=True)
class TopObservation:
    """A top on `source_torso`. The `sleeves` are one object if one is the mirror image of the other.

    `outerwear_probability` is None if no model predicts it. With `has_inner_top`, the panel includes the top that
    shows in an open jacket.
    """

    torso: TorsoObservation
    sleeves: tuple[SleeveObservation, SleeveObservation]
    source_torso: Torso
    source_yaw: float
    px_per_cm: float
    outerwear_probability: float | None
    has_inner_top: bool = False


@dataclass(frozen=True)
class SampledLayers:
    """A source image at the points of a panel. `color` is (3, H, W), `forearms` (2, H, W), and the rest (1, H, W).

    The masks are those of `Mattes`. `occluded` is under hair, the face or a bag, or outside the image.
    """

    color: Tensor
    garment: Tensor
    below_garment: Tensor
    skin: Tensor
    arms: Tensor
    hands: Tensor
    occluded: Tensor
    on_arm: Tensor
    in_torso: Tensor
    forearms: Tensor


class GarmentSampler(Protocol):
    """Samples a source image at points (H, W, 2) in body coordinates, for panels with a scale of `px_per_cm`."""

    px_per_cm: float

    def sample(self, points_cm: np.ndarray) -> SampledLayers:
        """Return the color and the masks at each point."""

    def sample_labels(self, points_cm: np.ndarray) -> np.ndarray:
        """Return the `Region` at each point."""


def get_pixel_centers(start_cm: float, length_cm: float, px_per_cm: float) -> np.ndarray:
    """Return the centers, in cm, of a panel's pixels along one axis."""
    count = round(length_cm * px_per_cm)
    return start_cm + (np.arange(count) + 0.5) * length_cm / count


@dataclass(frozen=True)
class LowerObservation:
    """A lower garment around `profiles`, one for each piece. It is visible below the axial position `first_position`.

    `ease_fraction` of its width beyond the legs' remains when it is worn. For the other attributes, see `LowerGarment`.
    """

    sampler: GarmentSampler
    profiles: list[LimbProfile]
    waist: float
    first_position: float
    source_yaw: float = 0
    has_waistband: bool = True
    underlayer: "LowerObservation | None" = None
    ease_fraction: float = 1


class GarmentSource(Protocol):
    """One garment image, classified. `category` and `kind` become `Outfit.category` and `Outfit.source`."""

    kind: str
    category: str
    is_one_piece: bool
    light: Light
    warnings: tuple[str, ...]

    def observe_top(self) -> TopObservation:
        """Resample the top, or the upper half of a dress, onto the torso and sleeve panels."""

    def observe_lower(self) -> LowerObservation:
        """Locate the trousers, the skirt, or the lower half of a dress."""

    def create_preview(self) -> Image.Image:
        """Return an image of the garment alone, at most `PREVIEW_SIZE_PX` on each side."""


def get_arm_side_mask(offset: Tensor, position: Tensor) -> Tensor:
    """Return 1 where a sleeve panel's coverage applies to the arm, and 0 where its cap is on the chest."""
    return linear_step(offset + position.clamp(min=0), -4, -3)
