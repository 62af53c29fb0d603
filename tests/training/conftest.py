import json

import numpy as np
import pytest
from PIL import Image

from hf_tryon.examples import PERSON

SOURCE_NAMES = ["null", "hair", "skin", "t-shirt", "jeans", "belt", "dress", "skirt", "jacket"]


@pytest.fixture(scope="session")
def labelled_example(pipe):
    """The example's parsing, and a label map in the style of the street photos: one class for all skin."""
    parsing = pipe.parse(Image.open(PERSON).reduce(2))
    source_ids = np.zeros(parsing.mask("hair").shape, np.uint8)
    for index, parts in enumerate([["hair"], ["face", "neck", "arm", "hand"], ["top"], ["trousers"]], 1):
        source_ids[np.any([parsing.mask(part) for part in parts], 0)] = index
    return parsing, source_ids, SOURCE_NAMES


@pytest.fixture
def data_directory(labelled_example, tmp_path):
    """A training data directory with one labelled photo."""
    directory = tmp_path / "data"
    (directory / "street/labelled").mkdir(parents=True)
    Image.open(PERSON).reduce(2).save(directory / "street/labelled/1.jpg")
    Image.fromarray(labelled_example[1]).save(directory / "street/labelled/1.png")
    (directory / "street/label_names.json").write_text(json.dumps(SOURCE_NAMES))
    return directory
