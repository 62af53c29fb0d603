"""One top on one person: its size in the image, and its grade, edges and guides in any other size."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from torch import Tensor

from hf_tryon.body.anthropometry import (
    ARM_POSITIONS_CM,
    CROTCH_CM,
    ELBOW_CM,
    SIDE_SIGNS,
    TORSO_COLUMNS_CM,
    TORSO_ROWS_CM,
    WAIST_Y_CM,
    WRIST_CM,
)
from hf_tryon.body.body_model import Body
from hf_tryon.garment.grade import Grade, SizeEdit
from hf_tryon.garment.structures import UpperGarment
from hf_tryon.models.size import SizeModel
from hf_tryon.ops.curve_fitting import find_boundary
from hf_tryon.sizing.fit_report import Fit, describe_position
from hf_tryon.sizing.graded_mask import MaskFrame, sample_at_body_coordinates
from hf_tryon.sizing.grading import compute_geometric_grade, limit_growth
from hf_tryon.sizing.mask_deformation import predict_grade
from hf_tryon.sizing.measurements import GarmentSize
from hf_tryon.sizing.top_outline import (
    CUFF_SCAN_OFFSETS_CM,
    SLEEVE_CAP_HEIGHT_CM,
    STEP_CM,
    clip_to_limits,
    compute_length_cm,
    compute_sleeve_cm,
    get_arm_points,
)

MIN_TUCKED_LENGTH_CM = {False: 13, True: 8}  # the hidden length that implies a tuck, by `Hem.is_tucked`
NECK_PER_WIDTH = 0.3  # how makers grade a neck
FULL_CUT_CHANGE_CM = 3  # of width and shoulder together: about one size
GUIDE_MARGIN_CM = 3
CENTRAL_COLUMNS_CM = TORSO_COLUMNS_CM[np.abs(TORSO_COLUMNS_CM) < 9]
EDGE_SEARCH_CM = np.arange(-30, 6, STEP_CM)  # around the position that the grade predicts


@dataclass(frozen=True)
class TopEdges:
    """`hem` is the y at the center, and `cuffs` (2,) are axial positions, 0 without sleeves."""

    hem: float
    cuffs: np.ndarray


@dataclass(frozen=True)
class TopSizer:
    """Grades the top that is worn in `frame`.

    Attributes:
        base_size: Its measurements in cm as it appears, by field name of `GarmentSize`.
        extension: The length in body coordinates that was added to the extracted top for it to appear so.
    """

    frame: MaskFrame
    base_size: dict[str, float]
    extension: float
    assumptions: tuple[str, ...]

    @classmethod
    def from_frame(
        cls, frame: MaskFrame, worn: dict[str, float], chest_cm: float, is_dress: bool, extension: float = 0
    ) -> Self:
        """Measure what `worn` lacks in the image. The top is at least as wide as the wearer's `chest_cm`."""
        outline = frame.outline
        apparent = outline.measure_top(frame.body, frame.cm_per_unit)
        apparent["width"] = max(apparent["width"], chest_cm / 2)
        base_size = apparent | worn
        assumptions = []
        if not worn:
            values = [f"{name} {cm:.0f} cm" for name, cm in apparent.items() if not is_dress or name != "length"]
            assumptions.append(f"The top was measured from the picture: {', '.join(values)}.")
        hidden_length_cm = base_size.get("length", 0) - apparent.get("length", 0)
        may_be_tucked = not (is_dress or outline.hem.midriff_cm)
        if not outline.is_hem_visible:
            assumptions.append("The hem is out of the picture.")
        elif may_be_tucked and hidden_length_cm > MIN_TUCKED_LENGTH_CM[outline.hem.is_tucked]:
            base_size["length"] = apparent["length"]
            assumptions.append("The top looks tucked in, and is shown untucked, since a tuck hides size.")
        return cls(frame, base_size, extension, tuple(assumptions))

    def compute_grade(self, target: dict[str, float], model: object) -> Grade | None:
        """Grade to `target` by geometry and by `model`, if it is a SizeModel. Return None if nothing changes."""
        base = dict(self.base_size)
        if "neck" not in base and "neck" in target and "width" in target:
            base["neck"] = target["neck"] - NECK_PER_WIDTH * (target["width"] - base["width"])
        if all(base.get(name, value) == value for name, value in target.items()):
            return None
        worn_size, target_size = (GarmentSize(**clip_to_limits(values)) for values in (base, target))  # type: ignore[arg-type]
        grade = compute_geometric_grade(self.frame, worn_size, target_size)
        if isinstance(model, SizeModel):
            learned = predict_grade(model, self.frame, worn_size, target_size)
            # Only a change of cut makes a sleeve hang differently. Otherwise the cuff moves by the change of length.
            cut_change_cm = sum(abs(target.get(name, base[name]) - base[name]) for name in ("width", "shoulder"))
            weight = min(cut_change_cm / FULL_CUT_CHANGE_CM, 1)
            grade = replace(learned, cuffs=grade.cuffs + weight * (learned.cuffs - grade.cuffs))
        return limit_growth(grade)

    def apply_grade(self, top: UpperGarment, grade: Grade) -> UpperGarment:
        """The median change of length goes to the rows that can stretch unnoticed, which preserves a print."""
        change = float(np.median(grade.hem))
        residual = replace(grade, hem=grade.hem - change)
        edit = SizeEdit(
            self.extension + change, residual, self.frame.outline.hem.line + change, self.frame.outline.cuffs
        )
        return replace(top, size_edit=edit)

    def predict_edges(self, grade: Grade) -> TopEdges:
        hem = np.interp(CENTRAL_COLUMNS_CM, TORSO_COLUMNS_CM, self.frame.outline.hem.line + grade.hem).mean()
        return TopEdges(float(hem), self.frame.outline.cuffs + grade.cuffs)

    def locate_edges(self, predicted: TopEdges, cloth_mask: Tensor, body: Body, include_hem: bool) -> TopEdges:
        """Find the edges near `predicted` in the rendered `cloth_mask` (1, H, W), which covers `body.image`."""

        def find_offset(points: np.ndarray) -> float:
            """`points` (len(EDGE_SEARCH_CM), N, 2) are N scan lines. An edge outside the image keeps its prediction."""
            if not body.contains_point(points[-1].mean(0)):
                return 0
            grid = cloth_mask.new_tensor(points).permute(2, 0, 1)
            votes = 2 * sample_at_body_coordinates(body, cloth_mask, grid)[0].cpu().numpy() - 1
            indices = find_boundary(votes)
            has_edge = (indices > 0) & (indices < len(votes) - 1)
            offsets = EDGE_SEARCH_CM[indices[has_edge]]
            return float(np.median(offsets)) if has_edge.mean() > 0.5 else 0

        hem_points = np.stack(np.broadcast_arrays(CENTRAL_COLUMNS_CM, predicted.hem + EDGE_SEARCH_CM[:, None]), -1)
        cuffs = [
            cuff and cuff + find_offset(get_arm_points(body, side, cuff + EDGE_SEARCH_CM, CUFF_SCAN_OFFSETS_CM))
            for side, cuff in enumerate(predicted.cuffs)
        ]
        return TopEdges(predicted.hem + (find_offset(hem_points) if include_hem else 0), np.array(cuffs))

    def describe_edges(self, fit: Fit, edges: TopEdges) -> Fit:
        """Return `fit` with the hem and the cuff at `edges`, relative to the joints in the image."""
        body = self.frame.body
        cm_per_unit = self.frame.cm_per_unit
        hip_y, knee_y = body.skeleton.leg_joints[:, :2, 1].mean(0)
        rows = {"waist": WAIST_Y_CM, "hip": hip_y, "crotch": hip_y + CROTCH_CM, "knee": knee_y}
        torso = {name: compute_length_cm(body, y, cm_per_unit) for name, y in rows.items()}
        positions = {"elbow": ELBOW_CM, "wrist": WRIST_CM}
        arm = {name: compute_sleeve_cm(body, position, cm_per_unit) for name, position in positions.items()}
        hem_cm = compute_length_cm(body, edges.hem, cm_per_unit) if self.frame.outline.is_hem_visible else None
        cuff_cm = compute_sleeve_cm(body, float(edges.cuffs.max()), cm_per_unit) if edges.cuffs.any() else None
        cuff_words = describe_position(cuff_cm, arm | {"shoulder": SLEEVE_CAP_HEIGHT_CM})
        return replace(fit, hem=hem_cm, hem_words=describe_position(hem_cm, torso), cuff=cuff_cm, cuff_words=cuff_words)

    def get_guides(self, edges: TopEdges) -> list[np.ndarray]:
        """Return lines (2, 2) in body coordinates: across the hem, and then across each cuff."""
        body = self.frame.body
        sides = np.array([np.interp(edges.hem, TORSO_ROWS_CM, side) for side in body.torso.sides])
        lines = [np.c_[sides + SIDE_SIGNS * GUIDE_MARGIN_CM, [edges.hem] * 2]]
        for side in np.flatnonzero(edges.cuffs).tolist():
            radius = np.interp(edges.cuffs[side], ARM_POSITIONS_CM, body.arms[side].radius)
            offsets = np.array([-radius, radius + GUIDE_MARGIN_CM])
            lines.append(get_arm_points(body, side, edges.cuffs[side, None], offsets)[0])
        return lines
