"""Human parsing of an image region, and the masks that follow from it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from torch import Tensor
from transformers import Dinov2Model

from hf_tryon.body.landmarks import ELBOWS, INDEX_FINGERS, SHOULDERS, WRISTS, sample_bones
from hf_tryon.body.pose_estimation import Pose
from hf_tryon.errors import TryOnError
from hf_tryon.models.matting import MattingModel
from hf_tryon.models.parser import CELL_SIZE_PX, LABELS, ParserModel
from hf_tryon.models.parser.encoder import encode, group_background_cells
from hf_tryon.ops.bounding_box import BoundingBox
from hf_tryon.ops.conversion import to_tensor
from hf_tryon.ops.elementwise import linear_step
from hf_tryon.ops.filters import upsample_guided
from hf_tryon.ops.memory_layout import to_channels_first
from hf_tryon.ops.resampling import create_unit_grid, resize_image, rotate_array

ON_ARM_CHANNEL = len(LABELS)
OUTERWEAR_CHANNEL = ON_ARM_CHANNEL + 1
SIDED_MASKS = {f"{side}_{part}": (i, part) for i, side in enumerate(("right", "left")) for part in ("arm", "hand")}
MASK_NAMES = ("person", *LABELS, *SIDED_MASKS, "outerwear")
FLIPPED_PATCH_FRACTION = 0.7
FOREGROUND_MARGIN_CELLS = 1.1
BONE_MARGIN_CM = 4
FOREGROUND_STRIDE = 2  # in the parser's output


@dataclass(frozen=True)
class HumanParser:
    """The parser model, its frozen encoder, and the model that refines the edges of its masks.

    Each method takes a uint8 RGB `image` (H, W, 3) and the `box` to parse. Class probabilities are (C, h, w) over that
    box: one channel for each of `LABELS`, then `ON_ARM_CHANNEL`, the probability of lying on an arm or a sleeve,
    and with `ParserConfig.predicts_outerwear`, `OUTERWEAR_CHANNEL`, the probability that the top there is outerwear.
    """

    model: ParserModel
    encoder: Dinov2Model
    matting_model: MattingModel | None = None

    def __call__(self, image: np.ndarray, box: BoundingBox, patch_count: int, pose: Pose | None = None) -> Tensor:
        return self.decode_probabilities(image, box, self.encode_context(image, box, patch_count, pose))

    @torch.inference_mode()
    def encode_context(self, image: np.ndarray, box: BoundingBox, patch_count: int, pose: Pose | None = None) -> Tensor:
        """Context features (C, rows, columns), on a grid of about `patch_count` patches. This is the slow half.

        With a `pose`, the background is encoded at a lower resolution.
        """
        column_count, row_count = box.get_grid_size(patch_count)
        pixel_values = self._crop_pixels(image, box, column_count, row_count)
        cell_groups = _get_cell_groups(pose, box, (row_count, column_count)) if pose else None
        return self.model.encode_context(encode(self.encoder, self.model.config, pixel_values, cell_groups))[0]

    @torch.inference_mode()
    def decode_probabilities(self, image: np.ndarray, box: BoundingBox, context: Tensor) -> Tensor:
        """Class probabilities from the pixels and a `context`, which may be warped from an earlier frame."""
        pixel_values = self._crop_pixels(image, box, context.shape[2], context.shape[1])
        logits = to_channels_first(self.model.decode_masks(pixel_values, context[None]))[0]
        return torch.cat([logits[:ON_ARM_CHANNEL].softmax(0), logits[ON_ARM_CHANNEL:].sigmoid()])

    def predict_with_flip(self, image: np.ndarray, box: BoundingBox, patch_count: int) -> Tensor:
        """Average the class probabilities of `box` and of its horizontal flip at a lower resolution."""
        probabilities = self(image, box, patch_count)
        flipped = np.ascontiguousarray(image[box.slices][:, ::-1])
        second = self(flipped, BoundingBox.from_shape(flipped.shape), round(FLIPPED_PATCH_FRACTION * patch_count))
        return (probabilities + resize_image(second.flip(2), probabilities.shape[1:])) / 2

    def _crop_pixels(self, image: np.ndarray, box: BoundingBox, column_count: int, row_count: int) -> Tensor:
        crop = box.crop_and_resize(image, column_count * CELL_SIZE_PX, row_count * CELL_SIZE_PX)
        return to_tensor(crop, self.model.device)[None]


def sample_foreground_points(probabilities: Tensor, box: BoundingBox) -> np.ndarray:
    """`Pose.foreground_points`, from the class `probabilities` of `box`."""
    background = probabilities[LABELS.index("background"), ::FOREGROUND_STRIDE, ::FOREGROUND_STRIDE]
    return box.get_cell_centers((background < 0.5).cpu().numpy())


def _get_cell_groups(pose: Pose, box: BoundingBox, shape: tuple[int, int]) -> np.ndarray | None:
    """The encoder's `cell_groups` for a grid of `shape` over `box`. Each cell on or near a person is its own group."""
    if pose.foreground_points is None:
        return None
    centers = box.get_cell_centers(np.ones(shape, bool))
    margin_px = FOREGROUND_MARGIN_CELLS * (box.size / shape[::-1]).max()
    bones = np.concatenate(sample_bones(pose.points))
    is_near_bone = cdist(centers, bones).min(1) < margin_px + BONE_MARGIN_CM * pose.px_per_cm
    foreground = KDTree(pose.foreground_points, balanced_tree=False)
    is_foreground = is_near_bone | (foreground.query(centers, distance_upper_bound=margin_px)[0] < margin_px)
    return group_background_cells(is_foreground.reshape(shape))


def sum_probabilities(probabilities: Tensor, *labels: str) -> Tensor:
    """Probability (..., 1, h, w) of any of `labels`, from class `probabilities` (..., C, h, w)."""
    return torch.cat([probabilities.narrow(-3, LABELS.index(label), 1) for label in labels], -3).sum(-3, keepdim=True)


@dataclass(frozen=True)
class ParsingResult:
    """The semantic masks of one person. Left and right are the person's own.

    The fields refer to the upright image, as in `Person`. The masks have the orientation of the input.
    """

    image: np.ndarray
    pose: Pose
    box: BoundingBox
    probabilities: Tensor
    quarter_turns: int = 0

    @classmethod
    def from_probabilities(
        cls, image: np.ndarray, pose: Pose, box: BoundingBox, probabilities: Tensor, quarter_turns: int = 0
    ) -> Self:
        """Merge the dress and skirt classes into the more probable one, because nobody wears both."""
        weaker, stronger = sorted(map(LABELS.index, ("skirt", "dress")), key=lambda i: float(probabilities[i].sum()))
        probabilities = probabilities.clone()
        probabilities[stronger] += probabilities[weaker]
        probabilities[weaker] = 0
        return cls(image, pose, box, probabilities, quarter_turns)

    def mask(self, name: str) -> np.ndarray:
        """Bool mask (H, W) for one of `MASK_NAMES`."""
        return self.soft_mask(name) > 0.5

    def soft_mask(self, name: str) -> np.ndarray:
        """Float mask (H, W) in [0, 1] for one of `MASK_NAMES`, aligned with the image's edges."""
        if name not in MASK_NAMES:
            raise TryOnError(f"There is no mask called {name!r}. Choose from {', '.join(MASK_NAMES)}.")
        if name in ("person", "background"):
            coarse = 1 - sum_probabilities(self.probabilities, "background")
        elif name == "outerwear":
            if len(self.probabilities) <= OUTERWEAR_CHANNEL:
                raise TryOnError("This parser has no outerwear output. Use the bundled parser, or fine-tune this one.")
            coarse = self._compute_dominance("top").minimum(self.probabilities[OUTERWEAR_CHANNEL])
        elif name in SIDED_MASKS:
            side, label = SIDED_MASKS[name]
            coarse = self._compute_dominance(label) * (self._find_nearest_arm() == side)
        else:
            coarse = self._compute_dominance(name)
        guide = to_tensor(self.image[self.box.slices], coarse.device)
        mask = np.zeros(self.image.shape[:2], np.float32)
        mask[self.box.slices] = linear_step(upsample_guided(guide, coarse), 0.2, 0.8)[0].cpu().numpy()
        return rotate_array(1 - mask if name == "background" else mask, -self.quarter_turns)

    def _compute_dominance(self, label: str) -> Tensor:
        """(1, h, w) in [0, 1], and above 0.5 where `label` is the most probable class."""
        probability = sum_probabilities(self.probabilities, label)
        best_other = self.probabilities[[i for i, other in enumerate(LABELS) if other != label]].amax(0)
        return probability / (probability + best_other)

    def _find_nearest_arm(self) -> Tensor:
        """(1, h, w): 0 where the right arm is nearer, 1 where the left is."""
        joints = self.pose.points[[SHOULDERS, ELBOWS, WRISTS, INDEX_FINGERS]] - self.box.origin
        bones = np.linspace(joints[:-1], joints[1:], 12).reshape(-1, 2, 2).swapaxes(0, 1)
        height, width = self.probabilities.shape[1:]
        grid = create_unit_grid(height, width, self.probabilities.device)
        pixels = grid.flatten(1).T[None] * grid.new_tensor(self.box.size)
        return torch.cdist(pixels, grid.new_tensor(bones)).amin(2).argmin(0).reshape(1, height, width)
