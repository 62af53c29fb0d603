"""Download, verification, conversion and caching of Google's BlazePose weights."""

import hashlib
import os
import subprocess
import sys
import tempfile
import zipfile
from contextlib import suppress
from pathlib import Path

from filelock import FileLock
from huggingface_hub import is_offline_mode
from huggingface_hub.constants import HF_HOME
from huggingface_hub.utils import httpx
from rich.console import Console

from hf_tryon.errors import TryOnError
from hf_tryon.media import FilePath, translate_write_errors, write_directory_atomically
from hf_tryon.models.devices import get_first_line
from hf_tryon.models.modeling_utils import LOAD_ERRORS
from hf_tryon.models.pose.configuration_pose import BlazePoseConfig
from hf_tryon.models.pose.modeling_pose import BlazePoseModel

# The URL and checksum that MediaPipe's own build rules pin.
CHECKPOINT_URL = "https://storage.googleapis.com/mediapipe-assets/pose_landmark_full.tflite?generation=1661875894245786"
CHECKPOINT_SHA256 = "e9a5c5cb17f736fafd4c2ec1da3b3d331d6edbe8a0d32395855aeb2cdfd64b9f"
# The last release that contains the checkpoint. The platform is fixed so that every system gets the same wheel.
WHEEL_ARGUMENTS = ("--platform", "manylinux_2_28_x86_64", "--python-version", "3.11", "mediapipe==0.10.21")
WHEEL_MEMBER = "mediapipe/modules/pose_landmark/pose_landmark_full.tflite"
NETWORK_TIMEOUT_S = 15


def get_cache_directory(cache_dir: FilePath | None = None) -> Path:
    """Return the directory of converted weights: in `cache_dir`, else `HF_TRYON_CACHE`, else in `HF_HOME`."""
    if cache_dir is not None:
        return Path(cache_dir).expanduser() / "hf-tryon"
    return Path(os.environ.get("HF_TRYON_CACHE", Path(HF_HOME) / "hf-tryon"))


def get_model_directory(cache_dir: FilePath | None = None) -> Path:
    """Return the directory in which the converted pose model is cached."""
    return get_cache_directory(cache_dir) / f"blazepose-{CHECKPOINT_SHA256[:8]}"


def load_pose_model(
    cache_dir: FilePath | None = None, local_files_only: bool = False, force_download: bool = False
) -> BlazePoseModel:
    """Load the pretrained pose model, downloading it if it is not cached. The arguments are those of transformers."""
    model_directory = get_model_directory(cache_dir)
    if not force_download and (model := _load_cached_model(model_directory)) is not None:
        return model
    if local_files_only or is_offline_mode():
        setting = "local_files_only=True" if local_files_only else "HF_HUB_OFFLINE"
        raise TryOnError(
            f"The pose model must be downloaded to {model_directory}, which {setting} forbids. Run once without it."
        )
    with translate_write_errors(model_directory):
        model_directory.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{model_directory}.lock"):
            if force_download or _load_cached_model(model_directory) is None:  # another process may have cached it
                model = convert_checkpoint(download_checkpoint())
                with write_directory_atomically(model_directory) as temporary_directory:
                    model.save_pretrained(temporary_directory)
    return BlazePoseModel.from_pretrained(model_directory)


def convert_checkpoint(checkpoint: bytes) -> BlazePoseModel:
    """Build the model from the contents of `pose_landmark_full.tflite`."""
    from hf_tryon.models.pose.tflite_conversion import convert_to_state_dict

    _verify_checksum(checkpoint)
    model = BlazePoseModel(BlazePoseConfig())
    model.load_state_dict(convert_to_state_dict(checkpoint, model.config))
    return model.eval()


def download_checkpoint() -> bytes:
    """Return the verified checkpoint from `HF_TRYON_POSE_URL` or Google's URL, or else from the package index."""
    url = os.environ.get("HF_TRYON_POSE_URL", CHECKPOINT_URL)
    with Console(stderr=True).status("Downloading the pose model (once)"):
        try:
            return _download_from_url(url)
        except (httpx.HTTPError, httpx.InvalidURL, OSError, TryOnError) as url_error:
            try:
                return download_from_package_index()
            except (OSError, zipfile.BadZipFile, TryOnError) as index_error:
                raise TryOnError(
                    f"The pose model could not be downloaded, and the first run needs it. From {url or 'the URL'}: "
                    f"{get_first_line(url_error)}. From the package index: {get_first_line(index_error)}."
                ) from index_error


def download_from_package_index() -> bytes:
    """Return the verified checkpoint from MediaPipe's wheel on pip's configured index. Nothing is installed."""
    with tempfile.TemporaryDirectory() as directory:
        command = [sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary", ":all:", "--retries", "1"]
        command += ["--disable-pip-version-check", "--dest", directory, *WHEEL_ARGUMENTS]
        process = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
        if process.returncode:
            lines = [line for line in process.stderr.splitlines() if line.strip()]
            # pip reports a connection failure as a retry warning, and then only that no version was found.
            causes = [line for line in lines if "Retrying" in line or line.startswith("ERROR")] or lines[-1:]
            raise TryOnError(causes[0] if causes else f"pip exited with status {process.returncode}")
        with zipfile.ZipFile(next(Path(directory).glob("*.whl"))) as wheel:
            return _verify_checksum(wheel.read(WHEEL_MEMBER))


def _download_from_url(url: str) -> bytes:
    if not url:
        raise TryOnError("HF_TRYON_POSE_URL is empty")
    response = httpx.get(url, follow_redirects=True, timeout=NETWORK_TIMEOUT_S)
    if response.is_error:
        raise TryOnError(f"HTTP status {response.status_code}")
    return _verify_checksum(response.content)


def _verify_checksum(checkpoint: bytes) -> bytes:
    checksum = hashlib.sha256(checkpoint).hexdigest()
    if checksum != CHECKPOINT_SHA256:
        raise TryOnError(f"the SHA-256 checksum is {checksum}, expected {CHECKPOINT_SHA256}")
    return checkpoint


def _load_cached_model(model_directory: Path) -> BlazePoseModel | None:
    """Return None if the cached copy is missing or corrupt."""
    with suppress(*LOAD_ERRORS):
        if (model_directory / "config.json").is_file():
            return BlazePoseModel.from_pretrained(model_directory)
    return None
