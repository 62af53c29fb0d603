"""Simulated pairs: five sizes of one top are draped on one posed body, and labelled from a few cameras."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from rich.progress import track
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from hf_tryon.body import landmarks
from hf_tryon.body.pose_estimation import Pose
from hf_tryon.models.parser import LABELS
from hf_tryon.options import Alignment
from hf_tryon.sizing.measurements import GarmentSize
from hf_tryon.training.rendering.body_mesh import ARM_BONES, LABEL_BONES
from hf_tryon.training.rendering.cloth_simulation import Fabric, Mannequin
from hf_tryon.training.rendering.mesh import Label
from hf_tryon.training.rendering.rasterizer import rasterize_triangles
from hf_tryon.training.rendering.sewing_pattern import ARMHOLE_CELL_COUNT, PatternStyle, SewingPattern
from hf_tryon.training.size import body_sampler
from hf_tryon.training.size.pair_format import PX_PER_CM, LabelledFrame, Pair, estimate_homography

WIDTH, HEIGHT = 108 * PX_PER_CM, 124 * PX_PER_CM
VIEW_YAW_DEVIATIONS = 0.12, 0.45  # the standard deviation of each view's angle, in radians
SIZE_COUNT = 5
LANDMARK_COUNT = len(landmarks.MIRRORED_INDICES)
# Which sizes are paired, each in one direction in the first view and in the other in the second.
SIZE_PAIRS = [(0, 1), (1, 2), (2, 0), (0, 3), (1, 4), (3, 1), (4, 0), (2, 4), (3, 2), (4, 3), (3, 0), (4, 1)]
BONE_LANDMARKS = {
    "upperarm01": landmarks.SHOULDERS, "lowerarm01": landmarks.ELBOWS, "wrist": landmarks.WRISTS,
    "eye": landmarks.EYES, "finger2-1": landmarks.INDEX_FINGERS, "finger5-1": landmarks.LITTLE_FINGERS,
    "upperleg01": landmarks.HIPS, "lowerleg01": landmarks.KNEES, "foot": landmarks.ANKLES,
}  # fmt: skip
ARM_LABELS = [LABELS.index("arm"), LABELS.index("hand")]
LANDMARK_NOISE_CM = 0.8  # BlazePose's error on one person
RETAKE_NOISE_CM = 0.25  # the variation of that error between videos
WAISTBAND_HEIGHT_CM = 11  # above the hip joint
SLEEVE_CAP_DEPTH_CM = 9  # below the shoulder joint
COVERED_TORSO_DEPTH_CM = 30  # below the shoulder joint; every top reaches this
CHEST_DEPTH_CM = -16  # the scale is true about at the front of the chest
SKIN_DEPTH_BIAS_CM = 3  # the coarse cloth cuts corners, so skin is visible only this far in front of it


@dataclass(frozen=True)
class PinholeCamera:
    """A level camera at `height_cm`, whose image begins at the height `top_cm`."""

    yaw: float
    distance_cm: float
    height_cm: float
    top_cm: float
    roll: float = 0
    shift_cm: float = 0

    def to_camera_coordinates(self, points: np.ndarray) -> np.ndarray:
        """Convert world `points` (N, 3) to x to the right, y down and depth, in cm."""
        x, y, z = Rotation.from_euler("zy", (self.yaw, self.roll)).apply(points - (0, 0, self.height_cm)).T
        return np.c_[x + self.shift_cm, -z, y]

    def project_points(self, points: np.ndarray) -> np.ndarray:
        """Convert world `points` (N, 3) to column, row and depth. Pixel centers are integers."""
        x, y, depth = self.to_camera_coordinates(points).T
        px_per_cm = PX_PER_CM * self.distance_cm / (self.distance_cm + depth - CHEST_DEPTH_CM)
        return np.c_[WIDTH / 2 + x * px_per_cm, PX_PER_CM * (self.top_cm - self.height_cm) + y * px_per_cm, depth]


@dataclass(frozen=True)
class DrapedTop:
    """One size after draping. `on_arm` (V,) follows the parser's labels, in which a dropped shoulder is sleeve."""

    size: GarmentSize
    points: np.ndarray
    faces: np.ndarray
    on_arm: np.ndarray


class SimulatedWearer:
    """One wearer, standing still, with each size of one top draped on them."""

    def __init__(self, rows: np.ndarray, random: np.random.Generator) -> None:
        self.random = random
        self.row = body_sampler.draw_row(rows, random)
        body_mesh = body_sampler.fit_body_mesh(self.row, random)
        self.mannequin = Mannequin(body_mesh, body_sampler.draw_bone_transforms(body_mesh, random))
        style, fabric, sizes = body_sampler.draw_garment(self.row, random)
        self.tops = [self._drape_size(size, style, fabric) for size in sizes]

    def _drape_size(self, size: GarmentSize, style: PatternStyle, fabric: Fabric) -> DrapedTop:
        """Drape `size`, widened if its sleeves pass through the arms."""
        for extra_width_cm in (0, 3, 6, 10):
            widened_size = replace(size, width=(size.width or 0) + extra_width_cm)
            pattern = SewingPattern.from_size(widened_size, style)
            points = self.mannequin.drape_pattern(pattern, fabric)
            if self.mannequin.sleeves_enclose_arms(pattern, points):
                break
        body_mesh = self.mannequin.body_mesh
        yoke = np.r_[pattern.front.index[:ARMHOLE_CELL_COUNT], pattern.back.index[:ARMHOLE_CELL_COUNT]]
        skin_x, _, skin_z = np.moveaxis(body_mesh.points[KDTree(self.mannequin.points).query(points[yoke])[1]], -1, 0)
        on_arm = pattern.on_sleeve
        joint = body_mesh.joints["upperarm01.L"]
        on_arm[yoke] = (np.abs(skin_x) > joint[0] - 2) & (skin_z > joint[2] - SLEEVE_CAP_DEPTH_CM)
        return DrapedTop(widened_size, points, np.concatenate([piece.faces for piece in pattern.pieces]), on_arm)

    def draw_camera(self, yaw_deviation: float) -> PinholeCamera:
        distance, height = self.random.uniform((240, 95), (560, 160))
        return PinholeCamera(self.random.normal(0, yaw_deviation), distance, height, self.row["stature"] / 10 + 2)

    def render_frames(self, camera: PinholeCamera, error_cm: np.ndarray, tops: list[DrapedTop]) -> list[LabelledFrame]:
        """Label the wearer in each of `tops`, adding `error_cm` (39, 3) to the landmarks."""
        points = np.zeros((LANDMARK_COUNT, 3))
        for bone, pair in BONE_LANDMARKS.items():
            points[pair] = [self.mannequin.get_joint_position(f"{bone}.{side}") for side in "RL"]
        points[landmarks.SHOULDERS] += [(0.8, 0, 1.8), (-0.8, 0, 1.8)]  # BlazePose's are above and inside the joints
        eyes = points[landmarks.EYES].mean(0)
        points[[landmarks.NOSE, *landmarks.EARS]] = eyes + np.array([[0, -4, -3.5], [-7.5, 7, -1.5], [7.5, 7, -1.5]])
        points += error_cm
        image_points = camera.project_points(points)[:, :2] + 0.5
        pose = Pose(image_points, camera.to_camera_coordinates(points), np.ones(LANDMARK_COUNT), presence=1.0)

        classes, depth_bias = self._label_skin()
        screen = camera.project_points(self.mannequin.points)
        skin = _rasterize_classes(screen + np.outer(depth_bias, (0, 0, 1)), self.mannequin.body_mesh.faces, classes)
        return [self._composite_top(skin, camera, pose, top) for top in tops]

    def _label_skin(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each vertex's class and its depth bias in cm."""
        body_mesh = self.mannequin.body_mesh
        height = body_mesh.points[:, 2]
        arm = body_mesh.sum_bone_weights(*ARM_BONES) > 0.5
        classes = np.where(height < body_mesh.joints["upperleg01.L"][2] + WAISTBAND_HEIGHT_CM, "trousers", "neck")
        classes[arm] = "arm"
        classes[body_mesh.sum_bone_weights(*LABEL_BONES[Label.HAND]) > 0.5] = "hand"
        classes[body_mesh.sum_bone_weights(*LABEL_BONES[Label.FACE]) > 0.5] = "face"
        classes[body_mesh.compute_hairline_distance(body_mesh.points) > 0] = "hair"
        names, index = np.unique(classes, return_inverse=True)
        covered_depth_cm = np.where(arm, SLEEVE_CAP_DEPTH_CM, COVERED_TORSO_DEPTH_CM)
        is_covered = (height > body_mesh.joints["upperarm01.L"][2] - covered_depth_cm) & (classes != "face")
        return np.array([LABELS.index(name) for name in names])[index], np.where(is_covered, SKIN_DEPTH_BIAS_CM, 1)

    def _composite_top(self, skin: np.ndarray, camera: PinholeCamera, pose: Pose, top: DrapedTop) -> LabelledFrame:
        skin_labels, skin_depth = skin
        is_sleeve, cloth_depth = _rasterize_classes(camera.project_points(top.points), top.faces, top.on_arm)
        in_front = cloth_depth < skin_depth
        labels = np.where(in_front, LABELS.index("top"), skin_labels).astype(np.uint8)
        on_arm = np.where(in_front, is_sleeve > 0, np.isin(labels, ARM_LABELS))
        return LabelledFrame(labels, on_arm, pose, PX_PER_CM, top.size, self.row["chestcircumference"] / 10)


def _rasterize_classes(screen: np.ndarray, faces: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return the class and the depth (2, HEIGHT, WIDTH) of the nearest surface."""
    fragments = rasterize_triangles(screen, faces, WIDTH, HEIGHT)
    planes = np.repeat([[0], [np.inf]], WIDTH * HEIGHT, 1)
    nearest = np.take_along_axis(fragments.vertex_indices, fragments.barycentric_weights.argmax(1)[:, None], 1)[:, 0]
    planes[:, fragments.pixels] = classes[nearest], fragments.interpolate_values(screen[:, 2:])[:, 0]
    return planes.reshape(2, HEIGHT, WIDTH)


def simulate_pairs(
    survey_directory: Path, directory: Path, wearer_count: int, seed: int = 0, retakes: Alignment | None = None
) -> list[Pair]:
    """Save the frames that `directory` lacks. With `retakes`, the camera moves between sizes, as in a filmed set."""
    pairs = []
    for wearer_index in track(range(wearer_count), "Draping"):
        held_out = wearer_index % body_sampler.HELD_OUT_INTERVAL == 0
        names = [[f"shots/{seed}-{wearer_index:04}-{view}-{size}.npz" for size in range(SIZE_COUNT)] for view in (0, 1)]
        if not (directory / names[-1][-1]).exists():
            rows = body_sampler.load_survey(survey_directory, held_out)
            wearer = SimulatedWearer(rows, np.random.default_rng([seed, wearer_index]))
            for view, yaw_deviation in zip(names, VIEW_YAW_DEVIATIONS, strict=True):
                for name, frame in zip(view, _render_view(wearer, yaw_deviation, retakes is not None), strict=True):
                    frame.save_file(directory / name)
        for view, order in zip(names, (1, -1), strict=True):
            frames = [LabelledFrame.load_file(directory / name) for name in view] if retakes else []
            for first, second in (pair[::order] for pair in SIZE_PAIRS):
                homography = estimate_homography(frames[first], frames[second], retakes) if retakes else None
                pairs.append(Pair(view[first], view[second], homography, held_out=held_out))
    return pairs


def _render_view(wearer: SimulatedWearer, yaw_deviation: float, retakes: bool) -> list[LabelledFrame]:
    random = wearer.random
    camera = wearer.draw_camera(yaw_deviation)
    error_cm = random.normal(0, LANDMARK_NOISE_CM, (LANDMARK_COUNT, 3))
    error_cm[landmarks.HIPS, 2] += random.normal(0, 1.5)  # the hips are hidden, and have the largest error
    if not retakes:
        return wearer.render_frames(camera, error_cm, wearer.tops)
    frames = []
    for top in wearer.tops:
        yaw, roll, shift, rise = random.normal(0, (0.04, 0.012, 1.5, 0.7))
        retake_camera = replace(camera, yaw=camera.yaw + yaw, roll=roll, shift_cm=shift, top_cm=camera.top_cm + rise)
        retake_error_cm = error_cm + random.normal(0, RETAKE_NOISE_CM, (LANDMARK_COUNT, 3))
        frames += wearer.render_frames(retake_camera, retake_error_cm, [top])
    return frames
