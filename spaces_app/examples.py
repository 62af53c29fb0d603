"""The one-click examples: the bundled one, and those in the directory that HF_TRYON_EXAMPLES names."""

import os
from pathlib import Path

from hf_tryon import TryOnError
from hf_tryon.examples import PERSON

FILE_STEMS = ("person", "clip", "garment", "chart")

type Example = dict[str, Path]  # keys are among FILE_STEMS


def read_example(directory: Path) -> Example:
    paths = [path for path in sorted(directory.iterdir()) if path.is_file()]
    return {path.stem.lower(): path for path in paths if path.stem.lower() in FILE_STEMS}


def find_examples() -> list[Example]:
    """Return the bundled example, then one for the HF_TRYON_EXAMPLES directory and for each subdirectory."""
    examples = [read_example(PERSON.parent)]
    if setting := os.environ.get("HF_TRYON_EXAMPLES"):
        root = Path(setting).expanduser().resolve()
        directories = [path for path in (root, *sorted(root.glob("*"))) if path.is_dir()]
        examples += filter(None, map(read_example, directories))
        if len(examples) == 1:
            raise TryOnError(
                f"HF_TRYON_EXAMPLES={setting} contains no example. Give each example a subdirectory, "
                "with files named like person.jpg, clip.mp4, garment.jpg and chart.csv."
            )
    return examples
