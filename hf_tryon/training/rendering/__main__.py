"""Rebuild the bundled examples: `python -m hf_tryon.training.rendering OUTPUT_DIRECTORY`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import av
import numpy as np
import typer
from PIL import Image, ImageDraw, ImageFont

from hf_tryon.training.rendering.body_mesh import BodyMesh
from hf_tryon.training.rendering.garment_mesh import BLACK, create_top_mesh, dress_body
from hf_tryon.training.rendering.hair_mesh import create_hair_mesh
from hf_tryon.training.rendering.mesh import SkinnedMesh
from hf_tryon.training.rendering.scene import render_meshes

PHOTO_SIZE = 768, 1024
VIDEO_SIZE = 384, 512
FRAME_RATE = 24
FRAME_COUNT = 48
HEADROOM_CM = 8
ORANGE = 0.93, 0.44, 0.16
INDIGO = 0.14, 0.2, 0.35
TEAL = 0.08, 0.32, 0.36
SAND = 0.74, 0.65, 0.5
PHENOTYPE: dict[str, Any] = {"age": 0.7, "muscle": 0.42, "weight": 0.5, "proportions": 0.1}


def create_chest_print() -> np.ndarray:
    """A striped sunset over the words TRY ON, as (512, 512, 4) RGBA in 0..1."""
    artwork = Image.new("RGBA", (512, 512))
    draw = ImageDraw.Draw(artwork)
    cream = "#f8f0dc"
    for band, color in enumerate(("#ffd35c", "#ffb347", "#ff8c4b", "#f2655c")):
        disc = Image.new("RGBA", artwork.size)
        ImageDraw.Draw(disc).circle((256, 190), 180, color)
        artwork.paste(disc.crop((0, 10 + 56 * band, 512, 54 + 56 * band)), (0, 10 + 56 * band))
    draw.text((256, 315), "TRY ON", cream, ImageFont.load_default(124), "mm", stroke_width=4)
    draw.rounded_rectangle((76, 390, 436, 402), 6, cream)
    return np.asarray(artwork) / 255


def create_person() -> tuple[BodyMesh, list[SkinnedMesh]]:
    body_mesh = BodyMesh.from_phenotype(gender=1, height=0.45, **PHENOTYPE)
    skin = body_mesh.create_skin_mesh((0.9, 0.72, 0.61), (0.27, 0.17, 0.11))
    meshes = dress_body(body_mesh, skin, create_top_mesh(body_mesh, ORANGE, sleeve_cm=14), INDIGO)
    return body_mesh, [*meshes, create_hair_mesh(body_mesh, (0.36, 0.23, 0.14), length_cm=30)]


def create_garment_wearer() -> tuple[BodyMesh, list[SkinnedMesh]]:
    body_mesh = BodyMesh.from_phenotype(gender=0, height=0.42, **PHENOTYPE)
    top = create_top_mesh(body_mesh, TEAL, sleeve_cm=52, artwork=create_chest_print())
    meshes = dress_body(body_mesh, body_mesh.create_skin_mesh((0.56, 0.38, 0.28), BLACK), top, SAND)
    return body_mesh, [*meshes, create_hair_mesh(body_mesh, BLACK, length_cm=1.6, curl=1)]


def write_video(path: Path, frames: Iterable[np.ndarray]) -> None:
    """Encode uint8 RGB `frames` (H, W, 3) of VIDEO_SIZE as H.264."""
    with av.open(path, "w", options={"movflags": "+faststart"}) as container:
        stream = container.add_stream("libx264", rate=FRAME_RATE, options={"bf": "0", "crf": "16", "threads": "1"})
        stream.width, stream.height, stream.pix_fmt = *VIDEO_SIZE, "yuv420p"
        codec = stream.codec_context
        codec.colorspace = codec.color_primaries = codec.color_trc = codec.color_range = 1  # BT.709, limited range
        for image in frames:
            frame = av.VideoFrame.from_ndarray(image, format="rgb24")
            frame = frame.reformat(format="yuv420p", dst_colorspace="ITU709", dst_color_range="MPEG")
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def render_upper_body(
    body_mesh: BodyMesh, meshes: list[SkinnedMesh], bone_transforms: np.ndarray, size: tuple[int, int]
) -> np.ndarray:
    """Frame a figure from above the head to the lower thigh."""
    top_cm = body_mesh.points[:, 2].max() + HEADROOM_CM
    span_cm = top_cm - body_mesh.joints["lowerleg01.L"][2] - HEADROOM_CM
    return render_meshes(meshes, bone_transforms, size, top_cm, span_cm).image


def main(output_directory: Path) -> None:
    """Write garment.jpg, person.jpg and clip.mp4 into OUTPUT_DIRECTORY."""
    output_directory.mkdir(parents=True, exist_ok=True)
    for name, create_subject, spread_deg in (("garment", create_garment_wearer, 15), ("person", create_person, 11)):
        body_mesh, meshes = create_subject()
        photo = render_upper_body(body_mesh, meshes, body_mesh.compute_standing_transforms(spread_deg), PHOTO_SIZE)
        Image.fromarray(photo).save(output_directory / f"{name}.jpg", quality=93, subsampling=0)
    poses = (body_mesh.compute_standing_transforms(spread_deg, frame / FRAME_COUNT) for frame in range(FRAME_COUNT))
    frames = (render_upper_body(body_mesh, meshes, bone_transforms, VIDEO_SIZE) for bone_transforms in poses)
    write_video(output_directory / "clip.mp4", frames)


if __name__ == "__main__":
    typer.run(main)
