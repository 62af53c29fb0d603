"""Simulated wearers: a body fitted to a row of ANSUR II, a pose, and five sizes of one top.

The literals are the ranges of the random parameters.
"""

from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial import ConvexHull

from hf_tryon.errors import TryOnError
from hf_tryon.sizing.mask_deformation import decode_size
from hf_tryon.sizing.measurements import GarmentSize
from hf_tryon.training.rendering.body_mesh import BodyMesh
from hf_tryon.training.rendering.cloth_simulation import Fabric
from hf_tryon.training.rendering.sewing_pattern import PatternStyle

SurveyRow = np.void
# ANSUR's girths, the height at which each is taken, and the change of Anny's that acts on it.
SURVEY_GIRTHS = {
    "chestcircumference": ("chestheight", "measure-bust-circ-incr"),
    "waistcircumference": ("waistheightomphalion", "measure-waist-circ-incr"),
    "buttockcircumference": ("buttockheight", "measure-hips-circ-incr"),
}
HELD_OUT_INTERVAL = 8  # of the survey's rows, and of the simulated wearers
CM_PER_CHANGE = np.array([15.0, 12.0, 17.0])
FLANK_RANGE_CM = 18, 56  # below the shoulder joint, where a hanging arm must clear the torso
BENT_ARM_PROBABILITY = 0.08  # of each of two bent poses
WIDTH_CHANGE_PROBABILITY = 0.75  # of each measurement of the fifth size
HEAVY_FRACTION = 0.2  # soldiers are slimmer than shoppers, so this fraction is drawn from the heaviest tenth


@cache
def load_survey(directory: Path, held_out: bool) -> np.ndarray:
    """Return one split of ANSUR II's rows, in order of body mass index. Lengths are in millimeters."""
    columns = ["stature", "weightkg", "biacromialbreadth", "neckcircumferencebase", "sleeveoutseam", "Gender"]
    columns += [*SURVEY_GIRTHS, *(height for height, _ in SURVEY_GIRTHS.values())]
    dtypes = [(name, "U6" if name == "Gender" else float) for name in columns]
    read_table = partial(np.genfromtxt, delimiter=",", names=True, usecols=columns, dtype=None, encoding="latin-1")
    try:
        rows = np.concatenate([read_table(path).astype(dtypes) for path in sorted(directory.glob("*.csv"))])
    except ValueError as error:
        raise TryOnError(f"Each CSV file in {directory} needs ANSUR II's columns {', '.join(columns)}.") from error
    rows = rows[np.argsort(rows["weightkg"] / rows["stature"] ** 2, kind="stable")]
    return rows[(np.arange(len(rows)) % HELD_OUT_INTERVAL == 0) == held_out]


def compute_bmi(rows: np.ndarray | SurveyRow) -> Any:
    """Return the body mass index of each row. The survey's weights are in tenths of a kilogram."""
    return rows["weightkg"] / 10 / (rows["stature"] / 1000) ** 2


def draw_row(rows: np.ndarray, random: np.random.Generator) -> SurveyRow:
    """Draw women and men with equal probability."""
    rows = rows[rows["Gender"] == random.choice(["Female", "Male"])]
    return rows[random.integers(int(0.9 * len(rows)) * (random.random() < HEAVY_FRACTION), len(rows))]


def fit_body_mesh(row: SurveyRow, random: np.random.Generator) -> BodyMesh:
    """Fit Anny to the row's stature and, approximately, to its chest, waist and hip girths."""
    bmi = compute_bmi(row)
    is_female = row["Gender"] == "Female"
    phenotype = {"gender": float(is_female), "age": random.uniform(0.67, 0.85), "muscle": random.uniform(0.3, 0.65)}
    phenotype |= {"weight": np.interp(bmi, [17, 23, 31], [0.2, 0.6, 1]), "proportions": random.uniform(0.2, 0.8)}
    phenotype["height"] = np.interp(row["stature"] + 130 * is_female, [1550, 1950], [0.25, 0.55])
    fat = np.interp(bmi, [24, 40], [0, 1])
    changes = dict.fromkeys(("l-upperarm-fat-incr", "r-upperarm-fat-incr", "measure-upperarm-circ-incr"), fat)
    changes |= {"torso-scale-depth-incr": 0.5 * fat, "measure-shoulder-dist-incr": random.normal(0, 0.3)}
    amounts = np.zeros(len(SURVEY_GIRTHS))
    target_girths = np.array([row[name] / 10 for name in SURVEY_GIRTHS])
    for _ in range(3):
        changes |= {change: amount for (_, change), amount in zip(SURVEY_GIRTHS.values(), amounts, strict=True)}
        body_mesh = _scale_to_stature(BodyMesh.from_phenotype(changes, **phenotype), row["stature"] / 10)
        amounts = (amounts + (target_girths - measure_girths(body_mesh, row)) / CM_PER_CHANGE).clip(-1.2, 2)
    return body_mesh


def _scale_to_stature(body_mesh: BodyMesh, stature_cm: float) -> BodyMesh:
    """Scale the body, and place its soles at z = 0."""
    floor_offset = body_mesh.points.min(0) * (0, 0, 1)
    scale = stature_cm / np.ptp(body_mesh.points[:, 2])
    joints = {name: (joint - floor_offset) * scale for name, joint in body_mesh.joints.items()}
    return replace(body_mesh, points=(body_mesh.points - floor_offset) * scale, joints=joints)


def measure_girths(body_mesh: BodyMesh, row: SurveyRow) -> np.ndarray:
    """Return the convex hull perimeters of chest, waist and hips at the row's heights."""
    torso = body_mesh.get_torso_points()
    levels = [torso[np.abs(torso[:, 2] - row[height] / 10) < 2, :2] for height, _ in SURVEY_GIRTHS.values()]
    return np.array([ConvexHull(level).area for level in levels])


def draw_bone_transforms(body_mesh: BodyMesh, random: np.random.Generator) -> np.ndarray:
    """Draw a stance, usually with the arms just clear of the hips, sometimes with one raised or bent."""
    degrees = {"root": random.normal(0, (1, 1.5, 0)), "spine03": random.normal(0, (2, 2.5, 3))}
    joint = body_mesh.joints["upperarm01.L"]
    torso = body_mesh.get_torso_points()
    flank = torso[(torso[:, 2] < joint[2] - FLANK_RANGE_CM[0]) & (torso[:, 2] > joint[2] - FLANK_RANGE_CM[1])]
    clearance_angle = np.arctan2(flank[:, 0] + 2.5 - joint[0], joint[2] - flank[:, 2]).max()
    spread = random.exponential(0.06)
    bone_targets: dict[str, tuple[str, Any]] = {}
    for side, sign in (("L", 1), ("R", -1)):
        outward_slope = sign * np.tan(np.clip(clearance_angle + spread + random.exponential(0.03), 0.06, 0.8))
        upper_arm = (outward_slope, random.normal(0.04, 0.07), -1)
        forearm = (outward_slope * random.uniform(0.7, 1.1), -random.uniform(0, 0.45), -1.0)
        if (pose_choice := random.random()) < BENT_ARM_PROBABILITY:  # a hand at the hip
            upper_arm = (sign * random.uniform(0.55, 0.8), 0.3, -1)
            forearm = (-0.35 * sign, -0.6, -1)
        elif pose_choice < 2 * BENT_ARM_PROBABILITY:  # a raised forearm
            forearm = (sign * random.uniform(-0.4, 0.3), -1.0, -random.uniform(0.2, 1))
        degrees[f"clavicle.{side}"] = np.array([0, sign * random.uniform(1, 8), 0])
        bone_targets[f"upperarm01.{side}"] = f"lowerarm01.{side}", upper_arm
        bone_targets[f"lowerarm01.{side}"] = f"wrist.{side}", forearm
        bone_targets[f"wrist.{side}"] = f"finger3-3.{side}", forearm
        leg = (sign * random.uniform(-0.01, 0.07), random.normal(0.03, 0.04), -1)
        bone_targets[f"upperleg01.{side}"] = f"foot.{side}", leg
    return body_mesh.compute_bone_transforms(degrees, bone_targets)


def draw_garment(row: SurveyRow, random: np.random.Generator) -> tuple[PatternStyle, Fabric, list[GarmentSize]]:
    """Draw three graded sizes, a fourth with other lengths and a fifth with other widths."""
    stature = row["stature"] / 10
    arm_length = row["sleeveoutseam"] / 10
    girth = max(row["chestcircumference"], 0.97 * row["buttockcircumference"], row["waistcircumference"]) / 10
    width = girth / 2 + random.uniform(-1, 5)
    shoulder_span = row["biacromialbreadth"] / 10
    collar = row["neckcircumferencebase"] / 10
    shoulder = shoulder_span + 0.25 * (width - 48) + random.uniform(-1, 5)
    to_wrist = arm_length - (shoulder - shoulder_span) / 2 - 2
    sleeve = random.choice(random.uniform((13.5, 25, to_wrist - 6), (22, 44, to_wrist)), p=[0.56, 0.08, 0.36])
    base_size = np.array([stature * random.uniform(0.32, 0.4), sleeve, shoulder, width, collar + random.uniform(1, 10)])
    step = random.uniform((1, 0.5, 1, 2, 0.3), (3, 1.8, 2.8, 4.5, 1.5))
    step_counts = random.choice(np.arange(-2, 4), 3, replace=False)
    graded_sizes = base_size + step_counts[:, None] * step + random.normal(0, 0.4, (3, 5))
    lengths = graded_sizes[0] + random.uniform((-9, -5, 0, 0, 0), (12, 6, 0, 0, 0))
    width_changes = random.uniform((0, 0, -5, -7, -5), (0, 0, 7, 11, 6))
    widths = graded_sizes[1] + width_changes * (random.random(5) < WIDTH_CHANGE_PROBABILITY)
    min_size = (44, 12.5, shoulder_span - 4, 0.43 * girth, collar - 1)
    max_size = (0.445 * stature, to_wrist + 5, 66, 90, collar + 15)
    sizes = list(map(decode_size, np.vstack([graded_sizes, lengths, widths]).clip(min_size, max_size).round(1)))
    style = PatternStyle(*random.uniform((0.9, 0.95, 0.42, 0.52, 0.36), (1.02, 1.07, 0.56, 0.68, 0.5)))
    return style, Fabric(*np.exp(random.uniform(np.log((0.2, 0.012, 0.002)), np.log((0.6, 0.06, 0.04))))), sizes
