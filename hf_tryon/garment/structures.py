"""A garment as texture panels in centimeters, independent of any target body."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from hf_tryon.body.illumination import Light
from hf_tryon.body.torso_fitting import Torso
from hf_tryon.garment.grade import SizeEdit
from hf_tryon.garment.hem import Hem
from hf_tryon.ops.filters import gaussian_blur
from hf_tryon.ops.morphology import dilate_mask, erode_mask
from hf_tryon.ops.resampling import create_unit_grid, resize_image, sample_image
from hf_tryon.options import Tuck

DRESS_WAIST_Y_CM = 36  # where the two halves of a one-piece garment meet
LOWER_PANEL_MARGIN = 1.3  # width of a lower panel over the width of its piece
MIP_LEVELS_PER_OCTAVE = 3
# In panel pixels per image pixel. A mip level has up to a third of an octave more, above which fine checks alias.
MIN_MIP_DENSITY = 0.92
MAX_ENLARGED_DENSITY = 0.72
# Unsharp masking that offsets the blur of bilinear sampling, for the full-size panel and for its mip levels.
SHARPENING_AMOUNTS = 0.6, 1.3
SHARPENING_SIGMA = 0.7
ENLARGED_LEVEL = -MIP_LEVELS_PER_OCTAVE  # twice the size, for an image that is much finer than the panel
STEEPENING_AMOUNT = 2.0
STEEPENING_SIGMA = 1.8


def create_panel_grid(origin_cm: np.ndarray, size_cm: np.ndarray, px_per_cm: float, device: torch.device) -> Tensor:
    """Return the (2, H, W) pixel centers, in cm, of the rectangle of `size_cm` (width, height) at `origin_cm`."""
    width, height = np.round(size_cm * px_per_cm).astype(int).tolist()
    return _create_grid(origin_cm, size_cm, (height, width), device)


def split_grid(grid: Tensor) -> tuple[Tensor, Tensor]:
    """Return the x (1, 1, W) and the y (1, H, 1) of an axis-aligned `grid` (2, H, W), which broadcast to it."""
    return grid[:1, :1], grid[1:, :, :1]


def _create_grid(origin_cm: np.ndarray, size_cm: np.ndarray, shape: tuple[int, ...], device: torch.device) -> Tensor:
    unit_grid = create_unit_grid(shape[0], shape[1], device)
    origin, size = unit_grid.new_tensor(np.array([origin_cm, size_cm]))[..., None, None]
    return origin + size * unit_grid


@dataclass(frozen=True)
class Panel:
    """A texture over a rectangle in centimeters.

    Attributes:
        pixels: (5, H, W): RGB, extrapolated past the outline; alpha; and coverage, which is 1 where the nearest point
            of the body is clothed.
        origin_cm: (2,) top-left corner.
        size_cm: (2,) width and height.
    """

    pixels: Tensor
    origin_cm: np.ndarray
    size_cm: np.ndarray
    _mip_levels: dict[int, Tensor] = field(default_factory=dict, init=False, repr=False, compare=False)

    @property
    def px_per_cm(self) -> float:
        return self.pixels.shape[2] / float(self.size_cm[0])

    def create_grid(self) -> Tensor:
        """Return the (2, H, W) pixel centers in cm."""
        return _create_grid(self.origin_cm, self.size_cm, self.pixels.shape[1:], self.pixels.device)

    def sample(self, points_cm: Tensor, px_per_cm: float) -> Tensor:
        """Sample at `points_cm` (2, H, W), from the mip level that suits an image with a scale of `px_per_cm`."""
        density, is_texture = self.px_per_cm / px_per_cm, len(self.pixels) > 3
        level = max(0, math.floor(MIP_LEVELS_PER_OCTAVE * math.log2(density / MIN_MIP_DENSITY)))
        level = ENLARGED_LEVEL if is_texture and density < MAX_ENLARGED_DENSITY else level
        if level not in self._mip_levels:
            size = tuple(math.ceil(side / 2 ** (level / MIP_LEVELS_PER_OCTAVE)) for side in self.pixels.shape[1:])
            if level == ENLARGED_LEVEL:
                self._mip_levels[level] = _enlarge_texture(self.pixels, size)
            else:
                pixels = resize_image(self.pixels, size)
                self._mip_levels[level] = (
                    _sharpen_color(pixels, SHARPENING_AMOUNTS[level > 0]) if is_texture else pixels
                )
        origin, size_cm = points_cm.new_tensor(np.array([self.origin_cm, self.size_cm]))[..., None, None]
        return sample_image(self._mip_levels[level], (points_cm - origin).div_(size_cm))


def _enlarge_texture(pixels: Tensor, size: tuple[int, ...]) -> Tensor:
    """Resize the color and the masks in `pixels` to `size`, and steepen their edges without a halo."""
    pixels = F.interpolate(pixels[None], size, mode="bicubic")[0]
    steepened = pixels + STEEPENING_AMOUNT * (pixels - gaussian_blur(pixels, STEEPENING_SIGMA))
    bounds = erode_mask(pixels, STEEPENING_SIGMA), dilate_mask(pixels, STEEPENING_SIGMA)
    return steepened.clamp_(*bounds).clamp_(0, 1)


def _sharpen_color(pixels: Tensor, amount: float) -> Tensor:
    color = pixels[:3]
    sharpened = color + amount * (color - gaussian_blur(color, SHARPENING_SIGMA))
    return torch.cat([sharpened.clamp_(0, 1), pixels[3:]])


@dataclass(frozen=True)
class Sleeve:
    """A straightened sleeve.

    Attributes:
        cloth: x is the lateral offset from the arm's axis and y the axial position. None on a sleeveless top.
        arm_radius: Radius in cm of the source arm at `ARM_POSITIONS_CM`.
        ease: (2, len(ARM_POSITIONS_CM)) distance in cm from that arm to the inner and the outer edge.
    """

    cloth: Panel | None
    arm_radius: np.ndarray
    ease: np.ndarray

    @property
    def max_ease_cm(self) -> float:
        return float(self.ease.max())

    @cached_property
    def cuff_cm(self) -> float:
        assert self.cloth is not None
        return get_cuff_position(self.cloth)


def get_cuff_position(sleeve: Panel) -> float:
    """Return the axial position in cm at which the coverage of `sleeve` ends on the arm's axis."""
    is_covered = sleeve.pixels[4, :, sleeve.pixels.shape[2] // 2] > 0.5
    return float(sleeve.origin_cm[1] + (len(is_covered) - int(is_covered.flip(0).byte().argmax())) / sleeve.px_per_cm)


@dataclass(frozen=True)
class TorsoPanels:
    """The torso of a top, in the body coordinates of its source.

    Attributes:
        create_back: Computes `back`, which most photos never show.
        stretch_capacity: For each 1 cm row below the shoulders, the length in cm that can be added unnoticed.
        lined_front: `front` with an underlayer, if `front` alone would expose the chest.
    """

    front: Panel
    create_back: Callable[[], Panel]
    hem: Hem
    stretch_capacity: np.ndarray
    lined_front: Panel | None = None

    @cached_property
    @torch.inference_mode()
    def back(self) -> Panel:
        return self.create_back()


@dataclass(frozen=True)
class UpperGarment:
    """A top, or the upper half of a dress.

    Attributes:
        source_torso: The torso that the panels were extracted on: the source person's, or an average adult's.
        source_yaw: Yaw of that torso in radians.
        is_own: Whether the source is the target person's own top.
        is_flat: Whether the source image showed no person.
        is_outerwear: Whether it is worn over the target person's top, which stays where this does not cover it.
        tuck: "in" ends it at the target's waistband, "out" hangs over the waistband, and "auto" is as in the source.
        skin_relief: The tone offset of the source person's bare neck and torso, and its weight, as a torso panel.
    """

    torso_panels: TorsoPanels
    sleeves: tuple[Sleeve, Sleeve]
    source_torso: Torso
    source_yaw: float
    light: Light
    is_own: bool = False
    size_edit: SizeEdit | None = None
    is_flat: bool = False
    is_outerwear: bool = False
    tuck: Tuck = "auto"
    skin_relief: Panel | None = None

    @property
    def front_panel(self) -> Panel:
        """The front as it is rendered. Outerwear needs no underlayer, because the target keeps their own top."""
        panels = self.torso_panels
        return panels.front if self.is_outerwear or panels.lined_front is None else panels.lined_front


@dataclass(frozen=True)
class LowerPiece:
    """A trouser leg or a skirt, straightened: y is the axial position, and the edges have the same x in every row.

    Attributes:
        width: Distance in cm between the edges at `LEG_POSITIONS_CM`.
        body_width: Width in cm of the source body inside it, at the same positions.
        hem: Axial position of the hem.
        crotch: Axial position at which trouser legs separate.
    """

    front: Panel
    back: Panel
    width: np.ndarray
    body_width: np.ndarray
    hem: float
    crotch: float

    @property
    def half_width_cm(self) -> float:
        """The x of the right edge on the panels."""
        return float(self.front.size_cm[0]) / 2 / LOWER_PANEL_MARGIN


@dataclass(frozen=True)
class LowerGarment:
    """Trousers, a skirt, or the lower half of a dress.

    Attributes:
        waist: Axial position of the upper edge, or of `DRESS_WAIST_Y_CM` if `is_one_piece`.
        is_one_piece: Whether it is joined to an upper garment.
        length_change_cm: Axial distance by which a size edit lowers the hem.
        underlayer: Tights or trousers under a skirt or a long coat.
        has_waistband: False if a top hid the waistband in the source image.
        is_flat: Whether that image showed no person.
    """

    pieces: tuple[LowerPiece, ...]
    waist: float
    is_one_piece: bool
    light: Light
    length_change_cm: float = 0
    underlayer: "LowerGarment | None" = None
    has_waistband: bool = True
    is_flat: bool = False

    @property
    def is_divided(self) -> bool:
        """Whether each leg has a piece of its own."""
        return len(self.pieces) > 1


@dataclass(frozen=True)
class OutfitShading:
    """Shading that is sampled for one outfit on one target. Each panel has the coordinates of the part that it shades.

    Attributes:
        torso: The torso panels' folds: a tone offset and a displacement (x, y) in cm. None if they have their own.
        sleeves: The same for each sleeve.
        chest, arm, leg: The fine log shading of generated skin.
        hand: The log shading and the alpha of a hand, for an arm whose own is hidden.
        hips: The log shading (1, H, W) of trousers that the old top hid, over the unit square of their frame.
        lower: The folds of each piece of the lower garment.
        gathers: The folds of a top above the waistband that it is tucked into, from which y is measured.
    """

    torso: Panel | None
    sleeves: tuple[Panel | None, ...]
    chest: Panel
    arm: Panel
    leg: Panel
    hand: Panel | None = None
    hips: Tensor | None = None
    lower: tuple[Panel | None, ...] = (None, None)
    gathers: Panel | None = None


@dataclass(frozen=True)
class Outfit:
    """The garments extracted from one or more images.

    Attributes:
        category: "top", "bottom", "dress" or "outfit".
        preview: An image of what was extracted.
        source: "worn", "flat" or "cutout".
        warnings: Why the source image may give a poor result.
        seed: Selects the folds and the skin shading.
        tightness: Of a size, relative to the photo: from -1, which hangs in folds, to 1, which creases from tension.
        shading: The sample for one target, once `prepare_outfit` has drawn it.
    """

    category: str
    top: UpperGarment | None
    lower: LowerGarment | None = None
    preview: Image.Image | None = None
    source: str = "worn"
    warnings: tuple[str, ...] = ()
    seed: int = 0
    shading: OutfitShading | None = None
    tightness: float = 0

    @property
    def covers_legs(self) -> bool:
        """Whether the target body must be fitted down to the feet."""
        return self.lower is not None

    @property
    def replaces_top(self) -> bool:
        """Whether the target person's own top is removed."""
        return self.top is not None and not (self.top.is_own or self.top.is_outerwear)
