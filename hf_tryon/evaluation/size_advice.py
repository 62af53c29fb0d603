"""Measures the estimated body measurements and the confidence of size advice on rendered ANSUR II bodies."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

from hf_tryon import GarmentSize, SizeChart, TryOnPipeline
from hf_tryon.body.person import Person
from hf_tryon.media import write_file_atomically
from hf_tryon.sizing.fit_report import TAPE_STD_FRACTION
from hf_tryon.sizing.measurement_estimation import extract_features
from hf_tryon.sizing.measurements import GIRTHS, BodyMeasurements, Interval
from hf_tryon.sizing.size_predictor import SizeRequest, estimate_body
from hf_tryon.training.rendering.garment_mesh import BLACK, create_top_mesh, dress_body
from hf_tryon.training.rendering.hair_mesh import create_hair_mesh
from hf_tryon.training.rendering.mesh import compute_vertex_normals, smooth_step
from hf_tryon.training.rendering.scene import render_meshes
from hf_tryon.training.size import body_sampler

BMI_BOUNDARIES = 21, 25, 30, 35
BMI_BANDS = "under 21", "21 to 25", "25 to 30", "30 to 35", "over 35"
IMAGE_SIZE = 288, 512
HEADROOM_CM = 10
VERTICAL_MARGIN_CM = 24
MAX_EXTRA_EASE_CM = 1.5  # radial, beyond that of a close-fitting top
YAW_STD = 0.12
SLEEVE_LENGTHS_CM = 14, 52
SKIN_COLOR = np.array([0.9, 0.72, 0.61])
RIDGE_PENALTY = 0.05  # spreads the weight over the breadths, any of which clothes may distort
GIVEN_MEASUREMENTS = {"photo": (), "photo and chest": ("chest",), "all given": GIRTHS}


@dataclass(frozen=True)
class RenderedSubject:
    """`girths_cm` are those of the rendered mesh."""

    person: Person
    girths_cm: dict[str, float]
    height_cm: float
    bmi: float


def generate_samples(
    pipe: TryOnPipeline, survey_directory: Path, work_directory: Path, count: int, held_out: bool
) -> Iterator[RenderedSubject]:
    """Yield `count` rendered bodies, equally many of each sex and BMI band. Renders are cached in `work_directory`."""
    rows = body_sampler.load_survey(survey_directory, held_out)
    bmis = body_sampler.compute_bmi(rows)
    work_directory.mkdir(parents=True, exist_ok=True)
    for index in range(count):
        path = work_directory / f"{'test' if held_out else 'fit'}-{index}.json"
        if not path.exists():
            generator = np.random.default_rng([held_out, index])
            cycle, band = divmod(index, len(BMI_BANDS))
            in_stratum = (np.digitize(bmis, BMI_BOUNDARIES) == band) & (rows["Gender"] == ("Female", "Male")[cycle % 2])
            row_index = generator.choice(np.flatnonzero(in_stratum))
            image, labels = _render_body(rows[row_index], generator)
            Image.fromarray(image).save(path.with_suffix(".png"))
            with write_file_atomically(path) as temporary_path:
                temporary_path.write_text(json.dumps(labels | {"bmi": bmis[row_index]}))
        labels = json.loads(path.read_text())
        girths_cm = {name: labels[name] for name in GIRTHS}
        yield RenderedSubject(pipe.person(path.with_suffix(".png")), girths_cm, labels["height"], labels["bmi"])


def _render_body(row: body_sampler.SurveyRow, generator: np.random.Generator) -> tuple[np.ndarray, dict[str, float]]:
    """Return a full-length image of `row` in an untucked top and trousers, and its girths and height in cm."""
    body = body_sampler.fit_body_mesh(row, generator)
    ease_weights = smooth_step(body.points[:, 2], body.joints["neck01"][2] - 5, body.joints["spine03"][2])
    ease_weights *= 1 - body.sum_bone_weights("wrist", "finger", "meta")
    offsets = compute_vertex_normals(body.points, body.faces) * (1, 1, 0) * ease_weights[:, None]
    padded_body = replace(body, points=body.points + offsets * generator.uniform(0, MAX_EXTRA_EASE_CM))
    skin = body.create_skin_mesh(tuple(SKIN_COLOR * generator.uniform(0.45, 1)), BLACK)
    top_color = tuple(generator.uniform(0.05, 0.75, 3))
    top = create_top_mesh(padded_body, top_color, sleeve_cm=generator.choice(SLEEVE_LENGTHS_CM))
    meshes = dress_body(body, skin, top, tuple(generator.uniform(0.05, 0.4, 3)))
    meshes.append(create_hair_mesh(body, BLACK, length_cm=1.6, curl=1))
    rotation = Rotation.from_euler("z", generator.normal(0, YAW_STD)).as_matrix()
    transforms = rotation @ body_sampler.draw_bone_transforms(body, generator)
    height_cm = float(row["stature"] / 10)
    image = render_meshes(meshes, transforms, IMAGE_SIZE, height_cm + HEADROOM_CM, height_cm + VERTICAL_MARGIN_CM).image
    return image, dict(zip(GIRTHS, body_sampler.measure_girths(body, row).tolist(), strict=True), height=height_cm)


def fit_estimator(features: np.ndarray, girths_cm: np.ndarray) -> dict[str, Any]:
    """Return the constants of `sizing.measurement_estimation` for `features` (N, F) and `girths_cm` (N, 3)."""
    penalty = np.diag([RIDGE_PENALTY] * (features.shape[1] - 1) + [0])
    regression = np.linalg.solve(features.T @ features + penalty, features.T @ np.log(girths_cm))
    covariance = np.cov((np.log(girths_cm) - features @ regression).T, ddof=features.shape[1])
    return {"REGRESSION": regression.round(4).tolist(), "RESIDUAL_COVARIANCE": covariance.round(5).tolist()}


def fit_samples(samples: Iterator[RenderedSubject]) -> dict[str, Any]:
    """Apply `fit_estimator` to the features of `samples`."""
    features = []
    girths_cm = []
    for sample in samples:
        scale, _ = estimate_body(sample.person, SizeRequest(body=BodyMeasurements(height=sample.height_cm)))
        features.append(extract_features(sample.person.get_body(), scale))
        girths_cm.append(list(sample.girths_cm.values()))
    return fit_estimator(np.array(features), np.array(girths_cm))


def create_charts() -> list[SizeChart]:
    """Return a T-shirt, trousers, and two body charts, with steps that are common in shops."""

    def create_ranges(index: int, step_cm: float, **starts_cm: float) -> GarmentSize:
        ranges = {name: Interval(cm + index * step_cm, cm + (index + 1) * step_cm) for name, cm in starts_cm.items()}
        return GarmentSize(body_ranges=ranges)

    runs = (
        [GarmentSize(width=40.6 + 5.08 * index, length=68 + 2.5 * index) for index in range(9)],
        [GarmentSize(waist=66 + 5.08 * index, hip=86 + 5.08 * index) for index in range(13)],
        [create_ranges(index, 8, chest=76) for index in range(9)],
        [create_ranges(index, 6, chest=76, waist=60, hip=84) for index in range(12)],
    )
    return [SizeChart({str(index): size for index, size in enumerate(run)}) for run in runs]


def evaluate_advice(pipe: TryOnPipeline, samples: Iterator[RenderedSubject]) -> dict[str, Any]:
    """Return the errors of the girths by BMI band, and the accuracy of the advice at each confidence.

    Advice is correct if it is the size that the true girths get. A given girth has a simulated tape error.
    """
    generator = np.random.default_rng(0)
    charts = create_charts()
    errors_cm = defaultdict(list)
    outcomes = defaultdict(list)
    for sample in samples:
        _, wearer = estimate_body(sample.person, SizeRequest(body=BodyMeasurements(height=sample.height_cm)))
        for band in (BMI_BANDS[np.digitize(sample.bmi, BMI_BOUNDARIES)], "all"):
            errors_cm[band].append([wearer[name].mean_cm - sample.girths_cm[name] for name in GIRTHS])
        taped_cm = {name: cm * generator.normal(1, TAPE_STD_FRACTION) for name, cm in sample.girths_cm.items()}
        true_cm: dict[str, Any] = sample.girths_cm
        for chart in charts:
            expected = chart.recommend_size(**true_cm).suggested
            for scenario, names in GIVEN_MEASUREMENTS.items():
                given: dict[str, Any] = {name: taped_cm[name] for name in names}
                advice = pipe.recommend_size(sample.person, chart, height=sample.height_cm, **given)
                if advice.suggested:
                    outcomes[f"{scenario}: {advice.confidence}"].append((advice.suggested == expected, advice.chance))
    return {
        "girths": {band: _summarize_errors(errors) for band, errors in errors_cm.items()},
        "advice": {key: _summarize_outcomes(values) for key, values in sorted(outcomes.items())},
    }


def _summarize_outcomes(outcomes: Sequence[tuple[bool, float]]) -> dict[str, float]:
    accuracy, mean_chance = np.mean(outcomes, 0).round(3).tolist()
    return {"count": len(outcomes), "right": accuracy, "chance": mean_chance}


def _summarize_errors(errors_cm: Sequence[Sequence[float]]) -> dict[str, Any]:
    statistics = {"bias_cm": np.mean(errors_cm, 0), "mean_absolute_cm": np.abs(errors_cm).mean(0)}
    by_name = {key: dict(zip(GIRTHS, values.round(1).tolist(), strict=True)) for key, values in statistics.items()}
    return {"count": len(errors_cm), **by_name}
