"""The public pipeline. A garment is extracted once, and is then warped onto the body in each image.

photo:  person, garment -> body, outfit -> warp + region replacing -> content fusion
size:   person, sizes -> scale + worn mask -> mask deformation -> warp + region replacing -> content fusion
video:  frames -> (at keyframes) parsing -> warp + region replacing -> content fusion -> memory -> propagation

The last row is `VideoPredictor.render_frames`. `preprocessing` turns images into a body and an outfit, and
`models.loading` loads and saves the networks.
"""

from collections import deque
from collections.abc import Generator
from pathlib import Path

from hf_tryon.body.quality_checks import get_quality_warnings
from hf_tryon.errors import TryOnError
from hf_tryon.garment.composition import apply_styling
from hf_tryon.keep_mask import create_result_image
from hf_tryon.live_session import LiveSession
from hf_tryon.media import FilePath, ImageInput, validate_not_input, validate_path_type
from hf_tryon.models.loading import Networks
from hf_tryon.options import Layering, Tuck, parse_person_index
from hf_tryon.outputs import PhotoResult, VideoResult, VideoStep
from hf_tryon.preprocessing import GarmentInput, PersonInput, PreprocessingPipeline
from hf_tryon.rendering.appearance import SceneAppearance
from hf_tryon.rendering.renderer import render_outfit
from hf_tryon.rendering.stages import Stages
from hf_tryon.sizing.chart import SizeChart
from hf_tryon.sizing.ease import FitOptions
from hf_tryon.sizing.measurements import BodyMeasurements, GarmentSize, validate_size
from hf_tryon.sizing.outputs import SizeComparison, SizeResult
from hf_tryon.sizing.recommendation import Advice, recommend_size
from hf_tryon.sizing.size_predictor import SizePredictor, SizeRequest, estimate_body
from hf_tryon.transcoding import Transcoder
from hf_tryon.video.lookahead import Lookahead
from hf_tryon.video.tracking import Tracker
from hf_tryon.video.video_predictor import VideoPredictor
from hf_tryon.visualization import visualize_stages

GPU_BATCH_SIZE = 4  # frames; the tensors of up to four batches are on the device at once


class TryOnPipeline(PreprocessingPipeline):
    """Virtual try-on for photos, videos and a live camera. It holds only the networks, so threads can share one.

    The methods have these arguments in common. Lengths are in centimeters.

    Args:
        person: A path, a PIL image, an RGB array, or the result of `person`.
        garment: An image, the result of `garment`, or a list of those to wear together.
        category: What to extract from a garment image: "auto", "top", "bottom", "dress" or "outfit".
        who: Index of the person in the image, in order of prominence.
        tuck: "in", "out", or "auto" to follow how the person wears their own top. A size is untucked by default.
        layering: "over" or "replace" the person's own top, or "auto" to put only outerwear over it.
        keep_mask: An image or array the size of the person's image. Its white pixels are returned unchanged.
        seed: Selects the folds of a garment from a product photo, and the detail of generated skin.
    """

    def __init__(self, networks: Networks) -> None:
        super().__init__(networks)
        self.learned_stages = Stages(networks.trained)

    @property
    def video_predictor(self) -> VideoPredictor:
        batch_size = 1 if self.pose_model.device.type == "cpu" else GPU_BATCH_SIZE
        return VideoPredictor(Tracker(self.detector), self.learned_stages, batch_size)

    def photo(
        self,
        person: PersonInput,
        garment: GarmentInput,
        category: str = "auto",
        stages: bool = False,
        *,
        tuck: Tuck = "auto",
        layering: Layering = "auto",
        keep_mask: ImageInput | None = None,
        seed: int = 0,
    ) -> PhotoResult:
        """Render `garment` on `person`. With `stages`, the result includes an image of each stage."""
        person, outfit = self._prepare_inputs(person, garment, category)
        outfit = apply_styling(outfit, tuck, layering, seed)
        body = person.get_body(outfit.covers_legs)
        rendering = render_outfit(body, outfit, SceneAppearance.from_image(person.image, body), self.learned_stages)
        fused = self.learned_stages.apply_fusion(rendering, detail=True)
        return PhotoResult(
            create_result_image(person, fused.paste_into(person.image), keep_mask),
            outfit.category,
            get_quality_warnings(body, "The person", outfit.covers_legs, outfit.replaces_top) + outfit.warnings,
            visualize_stages(person, rendering, fused) if stages else {},
        )

    def size(
        self,
        person: PersonInput,
        worn: GarmentSize | None = None,
        target: GarmentSize | None = None,
        height: float | None = None,
        garment: GarmentInput | None = None,
        chest: float | None = None,
        *,
        waist: float | None = None,
        hip: float | None = None,
        inseam: float | None = None,
        neck: float | None = None,
        stretch: float | None = None,
        tuck: Tuck = "auto",
        layering: Layering = "auto",
        keep_mask: ImageInput | None = None,
        seed: int = 0,
    ) -> SizeResult:
        """Render `garment`, or else the person's own, in the size `target`.

        Args:
            worn: The size of the garment in the photo. What it lacks is measured in the photo.
            height, chest, waist, hip, inseam, neck, stretch: As in `SizeChart.recommend_size`. A missing chest, waist
                or hip is estimated from the photo.
        """
        body = BodyMeasurements(chest=chest, waist=waist, hip=hip, inseam=inseam, neck=neck, height=height)
        request = SizeRequest(worn, body, FitOptions(stretch=stretch))
        target = validate_size(target, "target")
        outfit = self._prepare_outfit(garment, layering, seed)
        predictor = SizePredictor(self.person(person), outfit, request, self.learned_stages, [target])
        return self._render_size(predictor, target, tuck, keep_mask)

    def sizes(
        self,
        person: PersonInput,
        chart: SizeChart,
        worn: GarmentSize | str | None = None,
        height: float | None = None,
        garment: GarmentInput | None = None,
        chest: float | None = None,
        *,
        waist: float | None = None,
        hip: float | None = None,
        inseam: float | None = None,
        neck: float | None = None,
        fit: str = "regular",
        stretch: float | None = None,
        tuck: Tuck = "auto",
        layering: Layering = "auto",
        keep_mask: ImageInput | None = None,
        seed: int = 0,
    ) -> SizeComparison:
        """Run `size` for every size of `chart`, and recommend one. `worn` may be one of its labels."""
        body = BodyMeasurements(chest=chest, waist=waist, hip=hip, inseam=inseam, neck=neck, height=height)
        request = SizeRequest.from_chart(chart, worn, body, FitOptions(fit, stretch))
        outfit = self._prepare_outfit(garment, layering, seed)
        predictor = SizePredictor(self.person(person), outfit, request, self.learned_stages, list(chart.values()))
        results = {label: self._render_size(predictor, size, tuck, keep_mask) for label, size in chart.items()}
        return predictor.compare_results(chart, results)

    def recommend_size(
        self,
        person: PersonInput,
        chart: SizeChart,
        worn: GarmentSize | str | None = None,
        *,
        height: float | None = None,
        chest: float | None = None,
        waist: float | None = None,
        hip: float | None = None,
        inseam: float | None = None,
        neck: float | None = None,
        fit: str = "regular",
        stretch: float | None = None,
    ) -> Advice:
        """Run `SizeChart.recommend_size`, with a missing chest, waist or hip estimated from the photo."""
        body = BodyMeasurements(chest=chest, waist=waist, hip=hip, inseam=inseam, neck=neck, height=height)
        request = SizeRequest.from_chart(chart, worn, body, FitOptions(fit, stretch))
        _, estimated_body = estimate_body(self.person(person), request)
        return recommend_size(chart, estimated_body, chart.category, request.options)

    def video(
        self,
        clip: FilePath,
        garment: GarmentInput | None,
        output: FilePath,
        category: str = "auto",
        target: GarmentSize | None = None,
        worn: GarmentSize | None = None,
        height: float | None = None,
        who: int = 0,
        *,
        start: float | None = None,
        end: float | None = None,
        overwrite: bool = False,
        tuck: Tuck = "auto",
        layering: Layering = "auto",
        keep_mask: ImageInput | None = None,
        seed: int = 0,
    ) -> VideoResult:
        """Render `garment` on the person in `clip`, and write an H.264 MP4 with the clip's size, timing and audio.

        Args:
            target: A size to render. `garment` may then be None, for the person's own top, which measures `worn`.
            height: The person's height.
            start, end: Trim the result to this interval, in seconds.
            overwrite: Replace an `output` that is not an earlier result.
        """
        steps = self.video_steps(
            clip, garment, output, category, target, worn, height, who,
            start=start, end=end, overwrite=overwrite, tuck=tuck, layering=layering, keep_mask=keep_mask, seed=seed,
        )  # fmt: skip
        [last_step] = deque(steps, maxlen=1)
        return VideoResult(Path(output), last_step.index + 1, last_step.dressed_frames, last_step.warnings)

    def video_steps(
        self,
        clip: FilePath,
        garment: GarmentInput | None,
        output: FilePath,
        category: str = "auto",
        target: GarmentSize | None = None,
        worn: GarmentSize | None = None,
        height: float | None = None,
        who: int = 0,
        *,
        start: float | None = None,
        end: float | None = None,
        overwrite: bool = False,
        tuck: Tuck = "auto",
        layering: Layering = "auto",
        keep_mask: ImageInput | None = None,
        seed: int = 0,
    ) -> Generator[VideoStep, None, None]:
        """Run `video` frame by frame. `output` appears after the last frame; closing it earlier writes nothing."""
        validate_path_type("clip", clip)
        validate_path_type("output", output)
        validate_not_input(output, [garment, keep_mask])
        who = parse_person_index(who)
        request = SizeRequest(worn, BodyMeasurements(height=height))
        predictor = self.video_predictor
        with Transcoder(clip, output, start, end, overwrite) as transcoder:
            with Lookahead(predictor.tracker, transcoder.decode_frames(), who) as lookahead:
                outfit = self._prepare_outfit(garment, layering, seed, category)
                if target is not None:  # a size is fixed once, on one frame
                    person = self._find_frontal_view(clip, who, start, end)
                    size_predictor = SizePredictor(person, outfit, request, self.learned_stages, [target])
                    outfit = size_predictor.deform_outfit(target).outfit
            if outfit is None:
                raise TryOnError("Give a garment to put on, or a target size for the top in the clip.")
            state = predictor.init_state(apply_styling(outfit, tuck), who)
            rendered = predictor.render_frames(state, lookahead.resume_tracking(state))
            yield from transcoder.encode_frames(rendered, state, keep_mask)

    def mirror(
        self,
        garment: GarmentInput,
        category: str = "auto",
        who: int = 0,
        *,
        tuck: Tuck = "auto",
        layering: Layering = "auto",
        seed: int = 0,
    ) -> LiveSession:
        """Start a live session: call `.dress(rgb)` for each frame, and `.wear(...)` to change garment or size."""
        outfit = apply_styling(self.garment(garment, category), tuck, layering, seed)
        return LiveSession(self, outfit, parse_person_index(who))

    def _render_size(
        self, predictor: SizePredictor, target: GarmentSize, tuck: Tuck, keep_mask: ImageInput | None
    ) -> SizeResult:
        """Size-Variable VTON: deform the garment's mask to `target`, warp the garment to that mask, and fuse."""
        deformed = predictor.deform_outfit(target, tuck)
        if deformed.is_unchanged:
            return predictor.create_result(deformed, None, keep_mask)
        rendering = render_outfit(predictor.body, deformed.outfit, predictor.appearance, self.learned_stages)
        fused = self.learned_stages.apply_fusion(rendering, detail=True)
        return predictor.create_result(deformed, fused, keep_mask)
