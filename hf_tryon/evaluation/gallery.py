"""Contact sheets of seeded random pairings, for judging results by eye."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import batched, islice
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from hf_tryon.errors import TryOnError
from hf_tryon.media import INPUT_VIDEO_SUFFIXES, VideoReader, list_files, read_photo, write_photo
from hf_tryon.pipeline import TryOnPipeline

TILE_SIZE = 390, 520  # of a result; its person and garment are to its left, smaller
COLUMN_COUNT = 3
ROW_COUNT = 2
VIDEO_FRAME_COUNT = 6


@dataclass(frozen=True)
class Pairing:
    person: Path
    garment: Path


def sample_pairings(people: Sequence[Path], garments: Sequence[Path], count: int, seed: int) -> list[Pairing]:
    """Pair people and garments at random. No file repeats until all have been used."""
    random = np.random.default_rng(seed)
    orders = (np.resize(random.permutation(len(files)), count) for files in (people, garments))
    return [Pairing(people[person], garments[garment]) for person, garment in zip(*orders, strict=True)]


def write_gallery(
    pipe: TryOnPipeline, pairings: Sequence[Pairing], category: str, output_directory: Path
) -> Iterator[str]:
    """Write each result and the contact sheets. Yield one line per pairing, with its error or warnings."""
    tiles: list[Image.Image] = []
    for index, pairing in enumerate(pairings, 1):
        try:
            before, views, messages = _run_try_on(pipe, pairing, category, output_directory / f"{index:03}")
            tiles += [_create_tile(index, before, Image.fromarray(read_photo(pairing.garment)), view) for view in views]
        except TryOnError as error:
            messages = (str(error),)
        yield " ".join([f"{index:03}: {pairing.person.name} in {pairing.garment.name}.", *messages])
    for number, sheet_tiles in enumerate(batched(tiles, COLUMN_COUNT * ROW_COUNT), 1):
        write_photo(_create_sheet(sheet_tiles), output_directory / f"sheet-{number}.png")


def _run_try_on(
    pipe: TryOnPipeline, pairing: Pairing, category: str, stem: Path
) -> tuple[Image.Image, list[Image.Image], tuple[str, ...]]:
    """Return the input person, images of the result, and the category and warnings."""
    outfit = pipe.garment(pairing.garment, category)
    if pairing.person.suffix.lower() in INPUT_VIDEO_SUFFIXES:
        video = pipe.video(pairing.person, outfit, stem.with_suffix(".mp4"))
        step = max(1, video.frames // VIDEO_FRAME_COUNT)
        with VideoReader(pairing.person) as input_reader, VideoReader(video.path) as output_reader:
            frames = islice(output_reader, step // 2, step * VIDEO_FRAME_COUNT, step)
            views = [Image.fromarray(frame.rgb) for frame in frames]
            before = Image.fromarray(next(islice(input_reader, video.frames // 2, None)).rgb)
        return before, views, (outfit.category, *video.warnings)
    person = pipe.person(pairing.person)
    result = pipe.photo(person, outfit)
    upright_result = result.image.rotate(90 * person.quarter_turns, expand=True)
    box = person.get_body(outfit.covers_legs).box
    write_photo(result.image, stem.with_suffix(".png"))
    before, after = (Image.fromarray(np.asarray(image)[box.slices]) for image in (person.image, upright_result))
    return before, [after], (outfit.category, *result.warnings)


def _create_tile(index: int, person: Image.Image, garment: Image.Image, result: Image.Image) -> Image.Image:
    width, height = TILE_SIZE
    tile = Image.new("RGB", (width + width // 3, height), "white")
    tile.paste(ImageOps.pad(result, TILE_SIZE, color="white"), (width // 3, 0))
    for row, image in enumerate((person, garment)):
        tile.paste(ImageOps.contain(image, (width // 3, height // 2)), (0, row * height // 2))
    ImageDraw.Draw(tile).text((4, height - 28), str(index), "red", ImageFont.load_default(22))
    return tile


def _create_sheet(tiles: Sequence[Image.Image]) -> Image.Image:
    width, height = tiles[0].size
    sheet = Image.new("RGB", (COLUMN_COUNT * width, ROW_COUNT * height), "white")
    for index, tile in enumerate(tiles):
        sheet.paste(tile, (index % COLUMN_COUNT * width, index // COLUMN_COUNT * height))
    return sheet


def list_media_files(paths: Sequence[Path], suffixes: Sequence[str]) -> list[Path]:
    """Return the files with one of `suffixes` among `paths` and in the directories among them."""
    files = [path for entry in paths for path in (list_files(entry, suffixes) if entry.is_dir() else [entry])]
    if not (files := [path for path in files if path.suffix.lower() in suffixes]):
        raise TryOnError(f"There are no {', '.join(suffixes)} files in {', '.join(map(str, paths))}.")
    return files
