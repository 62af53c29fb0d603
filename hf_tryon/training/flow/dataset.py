"""Rendered bodies in two poses. The positions of the same garment vertex in both give the ground truth flow.

The landmarks are estimated by BlazePose, so the network learns their bias and noise. Its yaw is unusable on
renders, so the yaw is the true one, reduced as BlazePose reduces it on photos, plus noise.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from hf_tryon.body.body_model import Body
from hf_tryon.body.landmarks import SHOULDERS
from hf_tryon.body.person_boxes import get_upper_body_box
from hf_tryon.body.pose_estimation import PoseCrop, estimate_pose_iteratively
from hf_tryon.garment.extraction import extract_worn_top
from hf_tryon.garment.structures import UpperGarment
from hf_tryon.models.parser import LABELS
from hf_tryon.models.pose import BlazePoseModel
from hf_tryon.ops.filters import gaussian_blur
from hf_tryon.ops.resampling import sample_image
from hf_tryon.training.rendering.body_mesh import ARM_BONES, BodyMesh
from hf_tryon.training.rendering.garment_mesh import create_top_mesh, create_trousers_mesh, remove_covered_skin
from hf_tryon.training.rendering.hair_mesh import create_hair_mesh
from hf_tryon.training.rendering.mesh import Label, apply_skinning, compute_vertex_normals
from hf_tryon.training.rendering.rasterizer import rasterize_triangles
from hf_tryon.training.rendering.scene import project_points, render_meshes
from hf_tryon.warping.flow_refinement import (
    GRID_ORIGIN_CM,
    GRID_STEP_CM,
    compute_correction_weight,
    create_flow_inputs,
    get_grid_image_points,
    normalize_grid_points,
)
from hf_tryon.warping.torso_warp import compute_torso_warp

IMAGE_SIZE, SPAN_CM = (132, 204), 135
SOURCE_YAWS_DEG = (0, 0, -25, 25)  # the means for the source views
MAX_YAW_DEG = 75
YAW_NOISE_DEG = 5
YAW_FACTOR_RANGE = 0.6, 1
MAX_SHOULDER_CROSSING_CM = 5  # beyond this, BlazePose has confused front and back
MIN_FACING_COSINE = 0.12  # cloth at a more grazing angle counts as hidden
SLEEVE = len(Label)
PARSER_LABEL_IDS = [LABELS.index(name.lower()) for name in (*Label.__members__, "top")]


@dataclass(frozen=True)
class RenderedView:
    """`coordinates` (V, 2) are the top's vertices in body coordinates. `facing` is their normals' camera component."""

    image: np.ndarray
    body: Body
    coordinates: np.ndarray
    depths: np.ndarray
    facing: np.ndarray


class SyntheticSubject:
    """A body of random build, with clothes of random colors."""

    def __init__(self, pose_model: BlazePoseModel, random: np.random.Generator) -> None:
        self.pose_model, self.random = pose_model, random
        phenotype = dict(zip(("muscle", "weight", "height"), random.uniform(0.2, (0.8, 1, 0.6)), strict=True))
        body_mesh = self.body_mesh = BodyMesh.from_phenotype(
            gender=float(random.random() < 0.6), age=0.7, proportions=0.1, **phenotype
        )
        top_color, trousers_color, hair_color = (
            tuple(random.uniform(0.08, maximum, 3)) for maximum in (0.9, 0.4, 0.25)
        )
        artwork = np.kron(random.random((5, 5, 4)), np.ones((8, 8, 1))) if random.random() < 0.5 else None
        self.top = create_top_mesh(body_mesh, top_color, float(random.choice([14, 52])), artwork)
        on_arm = self.top.weights @ np.array([name.startswith(ARM_BONES) for name in body_mesh.joints]) > 0.5
        self.torso_faces = self.top.faces[~on_arm[self.top.faces].any(1)]
        skin = body_mesh.create_skin_mesh(tuple(np.multiply((0.92, 0.74, 0.63), random.uniform(0.45, 1))), hair_color)
        clothes = [
            replace(self.top, labels=np.where(on_arm, SLEEVE, Label.TOP)),
            create_trousers_mesh(body_mesh, trousers_color),
        ]
        self.meshes = [
            *remove_covered_skin(skin, clothes),
            create_hair_mesh(body_mesh, hair_color, length_cm=1.6, curl=1),
        ]

    def generate_pairs(self, view_count: int) -> Iterator[dict[str, Tensor]]:
        """Pair each source view with each of `view_count` target views that is rotated relative to it."""
        yaws = [self.random.normal(mean, 8) for mean in SOURCE_YAWS_DEG]
        rendered_views = [
            self._render_view(yaw) for yaw in (*yaws, *self.random.uniform(-MAX_YAW_DEG, MAX_YAW_DEG, view_count))
        ]
        for source in filter(None, rendered_views[: len(yaws)]):
            garment = extract_worn_top(source.image, source.body, "a render", keeps_pose=True)
            yield from (
                self._create_pair(garment, source, view)
                for view in rendered_views
                if view and compute_correction_weight(garment, view.body)
            )

    def _render_view(self, yaw_deg: float) -> RenderedView | None:
        body_mesh, normal = self.body_mesh, self.random.normal
        degrees = {"root": normal((0, 0, yaw_deg), (2, 2, 0)), "spine03": normal(0, (3, 4, 6)), "head": normal(0, 8, 3)}
        rotation, bone_targets = np.exp(1j * np.radians(yaw_deg)), {}
        for side, sign in (("L", 1), ("R", -1)):
            limbs = [("upperarm01", "lowerarm01", 0.2, 0, 0.12), ("lowerarm01", "wrist", 0.1, -0.3, 0.25)]
            for bone, tip, outward, back, spread in (*limbs, ("upperleg01", "foot", 0.02, 0, 0.04)):
                direction = rotation * complex(sign * abs(normal(outward, spread)), normal(back, spread))
                bone_targets[f"{bone}.{side}"] = f"{tip}.{side}", np.array([direction.real, direction.imag, -1])
        bone_transforms = body_mesh.compute_bone_transforms(degrees, bone_targets)
        top_cm = body_mesh.points[:, 2].max() + 8
        rendered = render_meshes(self.meshes, bone_transforms, IMAGE_SIZE, top_cm, SPAN_CM)
        hips = project_points(body_mesh.joints["root"][None], IMAGE_SIZE, top_cm, SPAN_CM)[0, :2]
        pose = estimate_pose_iteratively(
            self.pose_model, rendered.image, PoseCrop(hips, np.array([0, -1.25 * hips[1]]))
        )
        if (pose.points[SHOULDERS[1], 0] - pose.points[SHOULDERS[0], 0]) / pose.px_per_cm < -MAX_SHOULDER_CROSSING_CM:
            return None
        yaw = np.radians(normal(yaw_deg * self.random.uniform(*YAW_FACTOR_RANGE), YAW_NOISE_DEG))
        world = pose.world_points.copy()
        world[SHOULDERS] = np.outer([-1, 1], [np.cos(yaw), 0, np.sin(yaw)])
        pose = replace(pose, world_points=world)
        box = get_upper_body_box(pose, rendered.image.shape)
        labels = torch.from_numpy(rendered.labels).long()
        probabilities = F.one_hot(torch.tensor(PARSER_LABEL_IDS)[labels], len(LABELS)).permute(2, 0, 1)
        on_arm = torch.isin(labels, torch.tensor([Label.ARM, Label.HAND, SLEEVE]))
        body = Body.from_class_probabilities(
            rendered.image, pose, box, torch.cat([probabilities, on_arm[None]])[box.window].float()
        )
        body = replace(body, torso=replace(body.torso, waistband=0 * body.torso.waistband))  # the hem is not extended
        posed = apply_skinning(self.top.points, self.top.weights, bone_transforms)
        pixels = project_points(posed, IMAGE_SIZE, top_cm, SPAN_CM)[:, :2] - box.origin - body.skeleton.origin
        facing = -compute_vertex_normals(posed, self.top.faces)[:, 1]
        return RenderedView(rendered.image, body, pixels @ np.linalg.inv(body.skeleton.axes), posed[:, 1], facing)

    def _create_pair(self, garment: UpperGarment, source: RenderedView, target: RenderedView) -> dict[str, Tensor]:
        """Return the network's inputs, and the true `points`, `classes` and `target` colors on the target's grid."""
        inputs = create_flow_inputs(garment, target.body, compute_torso_warp(garment, target.body))
        rows, columns = inputs["source"].shape[1:]
        cells = np.c_[(target.coordinates - GRID_ORIGIN_CM) / GRID_STEP_CM - 0.5, target.depths]
        fragments = rasterize_triangles(cells, self.torso_faces, columns, rows)
        values = np.zeros((rows * columns, 3), np.float32)
        values[fragments.pixels] = fragments.interpolate_values(np.c_[source.coordinates, source.facing])
        values[fragments.pixels, 2] = np.where(values[fragments.pixels, 2] > MIN_FACING_COSINE, 1, 2)
        points, classes = torch.from_numpy(values.T).unflatten(1, (rows, columns)).split([2, 1])
        body = target.body
        layers = torch.cat([body.image, body.segmentation.probabilities[1:2] * (1 - body.segmentation.on_arm)])
        target_colors, visibility = sample_image(
            gaussian_blur(layers, 0.4 * GRID_STEP_CM * body.px_per_cm), get_grid_image_points(body)
        ).split([3, 1])
        return inputs | {
            "points": 2 * normalize_grid_points(points) - 1,
            "classes": classes,
            "target": target_colors,
            "is_visible": visibility > 0.95,
        }
