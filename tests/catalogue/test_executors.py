"""One real catalogue, made in this process and on a local Ray with two workers."""

import os
import shutil
import subprocess
import sys
from tempfile import TemporaryDirectory
from unittest.mock import MagicMock

import numpy as np
import pytest
from huggingface_hub.constants import HF_HOME
from PIL import Image, ImageOps

from hf_tryon.catalogue import Catalogue, tasks
from hf_tryon.examples import CHART, GARMENT, PERSON
from hf_tryon.media import read_photo
from tests.catalogue.recording_pipeline import read_report

requires_ray = pytest.mark.skipif(sys.version_info >= (3, 15), reason="Ray has no build for Python 3.15")

MANIFEST = """person,garment,chart,size,chest,fit,tuck,seed,keep_mask
people,top.jpg
people/a.png,,chart.csv,suggested,104,loose,out,1,left.png
people/b.png,junk.jpg
"""
RAY_SCRIPT = """
import subprocess, sys, ray
home, *arguments = sys.argv[1:]
cluster = ray.init("local", num_cpus=2, num_gpus=0, include_dashboard=False, object_store_memory=10**8, _temp_dir=home)
address = cluster.address_info["gcs_address"]
assert address.startswith("127.0.0.1:"), address
subprocess.run([sys.executable, "-m", "hf_tryon.cli", "batch", *arguments, "--ray", address, "--workers", "2"])
"""


@pytest.fixture(scope="module")
def directory(pipe, tmp_path_factory):
    """The inputs, with the catalogue rendered by this process in `local`."""
    directory = tmp_path_factory.mktemp("directory")
    (directory / "people").mkdir()
    with Image.open(PERSON).reduce(2) as person:
        person.save(directory / "people/a.png")
        ImageOps.mirror(person).save(directory / "people/b.png")
        Image.fromarray(np.indices(person.size[::-1])[1] < person.width // 2).save(directory / "left.png")
    Image.open(GARMENT).reduce(2).save(directory / "top.jpg")
    shutil.copy(CHART, directory / "chart.csv")
    (directory / "junk.jpg").write_text("not a photo")
    (directory / "manifest.csv").write_text(MANIFEST)
    with (
        pytest.MonkeyPatch.context() as patch,
        Catalogue(directory / "manifest.csv", directory / "local", ".png") as catalogue,
    ):
        patch.setattr(tasks, "MAX_PEOPLE_PER_BATCH", 1)  # so that the garment is cached on disk
        list(catalogue.make(pipe))
    return directory


def read_statuses(output_directory):
    return [(row["status"], row["file"]) for row in read_report(output_directory)]


def test_a_garment_cached_on_disk_gives_the_same_image(pipe, directory):
    assert [status for status, _ in read_statuses(directory / "local")] == ["done", "done", "done", "failed"]
    assert np.array_equal(
        read_photo(directory / "local/b_top.png"), pipe.photo(directory / "people/b.png", directory / "top.jpg").image
    )


def test_the_suggested_size_is_rendered_outside_the_keep_mask(directory):
    assert read_report(directory / "local")[2]["message"].startswith("Suggested size: ")
    changed = read_photo(directory / "local/a_suggested.png") != read_photo(directory / "people/a.png")
    left, right = np.hsplit(changed, 2)
    assert right.any() and not left.any()


@requires_ray
def test_ray_renders_the_same_catalogue(directory):
    with TemporaryDirectory() as home:  # short, for Ray's sockets
        # Without this file, Ray asks cloud metadata addresses where it runs, even with usage statistics off.
        with open(os.path.join(home, "ray_bootstrap_config.yaml"), "w") as file:
            file.write("provider: {type: local}\n")
        offline = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # the second: on loopback
        environment = os.environ | offline | {"HOME": home, "HF_HOME": HF_HOME}
        arguments = [home, directory / "manifest.csv", "-o", directory / "ray", "--format", "png", "--device", "cpu"]
        result = subprocess.run(
            [sys.executable, "-c", RAY_SCRIPT, *arguments], env=environment, capture_output=True, text=True, timeout=600
        )
    assert "3 made, 0 already there, 1 failed" in result.stdout and "junk.jpg is not a" in result.stderr, result.stderr
    assert read_statuses(directory / "ray") == read_statuses(directory / "local")
    for path in (directory / "local").glob("*.png"):
        assert np.abs(read_photo(path).astype(int) - read_photo(directory / "ray" / path.name)).mean() < 0.1


@requires_ray
def test_the_working_directory_is_not_uploaded_under_uv_run(monkeypatch):
    from ray._private import worker
    from ray._private.runtime_env import uv_runtime_env_hook

    from hf_tryon.catalogue.ray_executor import connect_to_cluster, ray, ray_constants

    runtime_envs = []

    def record_runtime_env(*arguments, **options):
        runtime_envs.append(worker._maybe_modify_runtime_env({}, False))

    monkeypatch.setattr(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", True)
    monkeypatch.setattr(uv_runtime_env_hook, "_get_uv_run_cmdline", lambda: ["uv", "run", "hf-tryon"])
    monkeypatch.setattr(uv_runtime_env_hook, "hook", lambda runtime_env: {"working_dir": "."})
    monkeypatch.setattr(ray, "init", record_runtime_env)
    record_runtime_env()
    with connect_to_cluster("auto"):
        assert runtime_envs == [{"working_dir": "."}, {}]


@requires_ray
def test_a_cluster_without_free_resources_is_reported(monkeypatch, caplog):
    from hf_tryon.catalogue import ray_executor

    fake_ray = MagicMock()
    fake_ray.cluster_resources.return_value = {"CPU": 2}
    fake_ray.wait.side_effect = [([], []), KeyboardInterrupt]
    monkeypatch.setattr(ray_executor, "ray", fake_ray)
    with pytest.raises(KeyboardInterrupt):
        list(ray_executor.run_on_cluster([tasks.Task(tasks.PersonSpec("a.png"))], None, None, "cpu"))
    assert "No Ray worker has started yet" in caplog.text and "'num_cpus': 2" in caplog.text
    fake_ray.kill.assert_called_once()
