"""The documented API sample and the page's jobs, on the real pipeline."""

import pickle
import re
import shutil

import numpy as np

from hf_tryon import SizeChart
from hf_tryon.examples import GARMENT
from hf_tryon.media import VideoReader, read_photo
from spaces_app.jobs import JobRunner
from spaces_app.request_parsing import TryOnRequest
from spaces_app.templates import render_template
from tests.testing_utils import REPOSITORY_ROOT, get_teal_mask

CHART_TEXT = "Size,Length (cm),Chest width (cm)\nM,68,50\nL,72,55"
MIN_TEAL_FRACTION = 0.05


def test_documented_api_sample(app, real_pipeline, person_path, short_clip, tmp_path, monkeypatch):
    for source, name in ((person_path, "me.jpg"), (GARMENT, "model.jpg"), (short_clip, "me.mp4")):
        shutil.copy(source, tmp_path / name)
    (tmp_path / "chart.csv").write_text(CHART_TEXT)
    sample = re.search(r"```python\n(.*?)```", (REPOSITORY_ROOT / "docs/app.md").read_text(), re.DOTALL)[1]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GRADIO_ANALYTICS_ENABLED", "False")
    namespace = {}
    exec(sample.replace("http://127.0.0.1:7860", app.local_url), namespace)
    namespace["client"].close()
    assert get_teal_mask(read_photo(namespace["picture"])).mean() > MIN_TEAL_FRACTION
    with VideoReader(namespace["clip"]) as reader:
        assert [get_teal_mask(frame.rgb).mean() > MIN_TEAL_FRACTION for frame in reader] == [True] * 8
    assert len(namespace["pictures"]) == 2
    assert list(namespace["report"]["fits"]) == ["M", "L"]


def test_page_results_pickle_and_render(pipe, person_path, tmp_path):
    """ZeroGPU pickles a job's request and its events. The painted mask keeps the left half of the person."""
    keep_mask = np.zeros((40, 30, 3), np.uint8)
    keep_mask[:, :15] = 255
    request = TryOnRequest(
        person_path,
        (GARMENT,),
        chart=SizeChart.parse(CHART_TEXT),
        keep_mask=keep_mask,
        style_options={"tuck": "in", "layering": "replace", "seed": 1},
        advice_options={"waist": 80, "fit": "loose", "stretch": 0.1},
    )
    request = pickle.loads(pickle.dumps(request))
    for name, expected_texts in (("photo", ["Parsing", "Warp", "Visibility", "Fusion"]), ("size", ["Hem", "size L"])):
        *_, result = pickle.loads(pickle.dumps(list(JobRunner(pipe).run_job(name, request, tmp_path, for_page=True))))
        html = render_template(f"{name}_result", result=result)
        assert [text for text in expected_texts if text not in html] == []
        left_half, right_half = np.hsplit(read_photo(result.sizes[0].path if result.sizes else result.path), 2)
        assert get_teal_mask(left_half).mean() < 0.005
        assert get_teal_mask(right_half).mean() > MIN_TEAL_FRACTION
