"""Convert a local `pose_landmark_full.tflite`, for a machine that can reach neither Google nor a package index."""

from pathlib import Path

import typer

from hf_tryon.media import write_directory_atomically
from hf_tryon.models.pose.fetch import convert_checkpoint, get_model_directory


def cache_pose_model(checkpoint_path: Path) -> None:
    """Verify and convert CHECKPOINT_PATH, and write the model to the cache that the pipeline reads."""
    model = convert_checkpoint(checkpoint_path.read_bytes())
    with write_directory_atomically(get_model_directory()) as temporary_directory:
        model.save_pretrained(temporary_directory)
    typer.echo(f"Wrote {get_model_directory()}")


if __name__ == "__main__":
    typer.run(cache_pose_model)
