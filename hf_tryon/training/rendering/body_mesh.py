"""The Anny body model: shape, skin color and pose."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image
from scipy.spatial.transform import RigidTransform, Rotation

from hf_tryon.training.rendering.mesh import Label, SkinnedMesh, lerp, normalize_vectors, smooth_step, subdivide_faces

LABEL_BONES = {
    Label.FACE: ("head", "eye"),
    Label.ARM: ("upperarm", "lowerarm"),
    Label.HAND: ("wrist", "finger", "meta"),
    Label.LEG: ("upperleg", "lowerleg", "foot", "toe"),
}
# Height of the hairline above the eyes, against degrees round the head from the nose.
HAIRLINE_ANGLES_DEG = (0, 35, 55, 75, 100, 130, 180)
HAIRLINE_HEIGHTS_CM = (7.0, 6.0, 3.2, 0.5, 2.0, -4.0, -7.0)
SMILE = {"mouthSmileLeft": 0.7, "mouthSmileRight": 0.7}
ARM_BONES = LABEL_BONES[Label.ARM] + LABEL_BONES[Label.HAND]
MAX_TORSO_ARM_WEIGHT = 0.1  # of a vertex's skinning weights
PUPIL_RADIUS_CM = 0.24
MIN_EYEBALL_WEIGHT = 0.9


@cache
def _load_anny() -> tuple[Any, np.ndarray, np.ndarray]:
    """Return the model, its skinning weights (V, bones), and its lip mask (V,)."""
    import anny

    model = anny.Anny(local_changes="default", facial_actions="all", skinning_method="lbs")
    faces = model.faces.numpy()
    uv = np.zeros((faces.max() + 1, 2))
    uv[faces] = model.texture_coordinates[model.face_texture_coordinate_indices].numpy()
    mask = np.asarray(Image.open(str(files("anny") / "data/mpfb2/textures/mpfb_lips.jpg")).convert("L"))[::-1]
    lips = mask[tuple((uv[:, ::-1] * (len(mask) - 1)).astype(int).T)] / 255
    return model, model.dense_vertex_bone_weights.numpy(), lips


@dataclass(frozen=True)
class BodyMesh:
    """A body in the rest pose, with its bones listed parents first."""

    points: np.ndarray  # (V, 3)
    faces: np.ndarray  # (F, 3)
    weights: np.ndarray  # (V, bones)
    lips: np.ndarray  # (V,) 0..1
    joints: dict[str, np.ndarray]
    parents: list[int]

    @classmethod
    def from_phenotype(cls, changes: dict[str, float] | None = None, **phenotype: float) -> "BodyMesh":
        """Build a body from Anny's `gender`, `age`, `muscle`, `weight`, `height` and `proportions`, each 0..1, and
        its local `changes`."""
        model, weights, lips = _load_anny()
        rest = model(phenotype_kwargs=phenotype, local_changes_kwargs=changes or {}, facial_actions=SMILE)
        joints = dict(zip(model.bone_labels, 100 * rest["rest_bone_heads"][0].numpy(), strict=True))
        points = 100 * rest["rest_vertices"][0].numpy()
        return cls(points, model.faces.numpy(), weights, lips, joints, list(model.bone_parents))

    def sum_bone_weights(self, *prefixes: str) -> np.ndarray:
        """Return each vertex's total skinning weight (V,) for the bones whose names start with one of `prefixes`."""
        return self.weights @ np.array([name.startswith(prefixes) for name in self.joints])

    def get_torso_points(self, max_arm_weight: float = MAX_TORSO_ARM_WEIGHT) -> np.ndarray:
        """Return the vertices (N, 3) that are not on an arm."""
        return self.points[self.sum_bone_weights(*ARM_BONES) < max_arm_weight]

    @property
    def head_center(self) -> np.ndarray:
        """The middle of the head, level with the eyes."""
        return self.joints["eye.L"] * (0, 1, 1) + (0, 7.5, 0)

    def compute_hairline_distance(self, points: np.ndarray) -> np.ndarray:
        """Return the height (N,) in cm of `points` (N, 3) above the hairline."""
        x, y, z = (points - self.head_center).T
        return z - np.interp(np.degrees(np.abs(np.arctan2(x, -y))), HAIRLINE_ANGLES_DEG, HAIRLINE_HEIGHTS_CM)

    def create_skin_mesh(self, skin_color: tuple[float, ...], eyebrow_color: tuple[float, ...]) -> SkinnedMesh:
        """Create the bare body. Facial features are placed in centimeters from the center of the nearer eyeball."""

        def compute_color(attributes: np.ndarray) -> np.ndarray:
            x, y, z, lips, eyeball, scalp = attributes.T
            front = smooth_step(y, 3, 2)
            pupil = np.hypot(x, z - 0.05)
            blush = 0.4 * smooth_step(np.hypot(x - 1, z + 3.2), 3.5, 0)
            tint = lerp(lerp(np.ones(3), (1, 0.8, 0.8), blush), (0.86, 0.64, 0.69), lips)
            color = lerp(np.array(skin_color) * tint, eyebrow_color, smooth_step(scalp, -0.5, 0.8))
            arch = np.abs(z - 1.85 + 0.09 * (x - 0.6) ** 2) + 0.05 * np.sin(40 * (x - z)) + 0.04 * x
            eyebrow = 0.9 * front * smooth_step(arch, 0.42, 0.12) * smooth_step(np.abs(x - 0.3), 2.6, 1.8)
            lashes = smooth_step(np.linalg.norm(attributes[:, :3], axis=1), 1.85, 1.6)
            lashes *= 0.3 + 0.7 * smooth_step(z, -0.3, 0.1)
            color = lerp(lerp(color, eyebrow_color, eyebrow), (0.1, 0.06, 0.05), lashes)
            eye = lerp(np.array([0.84, 0.8, 0.77]), (0.25, 0.16, 0.1), smooth_step(pupil, 0.68, 0.58))
            return lerp(color, eye * (pupil > PUPIL_RADIUS_CM)[:, None], eyeball > MIN_EYEBALL_WEIGHT)

        faces, subdivision = subdivide_faces(self.faces, len(self.points))
        points = subdivision @ self.points
        labels = np.full(subdivision.shape[0], Label.NECK)
        for label, bones in LABEL_BONES.items():
            labels[subdivision @ self.sum_bone_weights(*bones) >= 0.5] = label
        scalp = self.compute_hairline_distance(points)
        labels[scalp > 0] = Label.HAIR
        from_eye = np.c_[np.abs(points[:, 0]), points[:, 1:]] - self.joints["eye.L"]
        attributes = np.c_[from_eye, subdivision @ self.lips, subdivision @ self.sum_bone_weights("eye"), scalp]
        return SkinnedMesh(points, faces, subdivision @ self.weights, labels, attributes, compute_color, gloss=0.05)

    def compute_standing_transforms(self, spread_deg: float, phase: float = 0.0) -> np.ndarray:
        """Return the transforms (bones, 3, 4) of a relaxed stance, with the arms `spread_deg` from vertical.

        The body sways once as `phase` runs from 0 to 1.
        """
        sway, swing = np.sin(2 * np.pi * phase), np.sin(np.pi * phase) ** 2
        degrees: dict[str, ArrayLike] = {"root": (0, -1.5 * sway, 7 * sway), "spine03": (0, 4 * sway, 3 * sway)}
        degrees["head"] = (0, -3 * sway, -5 * sway)
        bone_targets: dict[str, tuple[str, Any]] = {}
        for side, sign in (("L", 1), ("R", -1)):
            outward_slope = sign * np.tan(np.radians(spread_deg + 5 * swing))
            degrees[f"clavicle.{side}"] = (0, 5 * sign, 0)
            bone_targets[f"upperarm01.{side}"] = f"lowerarm01.{side}", (outward_slope, 0.03, -1)
            bone_targets[f"lowerarm01.{side}"] = f"wrist.{side}", (0.9 * outward_slope, -0.2 - 0.3 * swing, -1)
            bone_targets[f"wrist.{side}"] = f"finger3-3.{side}", (0.2 * outward_slope, -0.2 - 0.3 * swing, -1)
            bone_targets[f"upperleg01.{side}"] = f"foot.{side}", (0.02 * sign, 0.03, -1)
        return self.compute_bone_transforms(degrees, bone_targets)

    def compute_bone_transforms(
        self, degrees: Mapping[str, ArrayLike], bone_targets: Mapping[str, tuple[str, Any]]
    ) -> np.ndarray:
        """Return the transforms (bones, 3, 4) of a pose.

        Args:
            degrees: XYZ Euler angles, by bone name.
            bone_targets: By bone name, a joint and the world direction in which the bone must place it.
        """
        transforms: list[np.ndarray] = []
        for (name, joint), parent in zip(self.joints.items(), self.parents, strict=True):
            parent_transform = transforms[parent] if transforms else np.eye(3, 4)
            rotation = Rotation.from_euler("xyz", degrees.get(name, (0, 0, 0)), degrees=True)
            if name in bone_targets:
                tip, direction = bone_targets[name]
                local_direction = normalize_vectors(direction @ parent_transform[:, :3])
                rotation = Rotation.align_vectors(local_direction, normalize_vectors(self.joints[tip] - joint))[0]
            transform = RigidTransform.from_components(joint - rotation.apply(joint), rotation)
            transforms.append(parent_transform @ transform.as_matrix())
        return np.stack(transforms)
