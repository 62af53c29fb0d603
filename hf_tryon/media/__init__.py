"""Reading and writing of images, videos and text files."""

from hf_tryon.media.filesystem import (
    FilePath,
    create_decode_error,
    list_files,
    read_text,
    translate_write_errors,
    validate_empty_directory,
    validate_input_file,
    validate_not_input,
    validate_path_type,
    write_directory_atomically,
    write_file_atomically,
)
from hf_tryon.media.image_io import (
    IMAGE_SUFFIXES,
    INPUT_IMAGE_SUFFIXES,
    MAX_IMAGE_BYTES,
    ImageInput,
    get_source_name,
    read_cutout,
    read_photo,
    validate_image_output,
    write_photo,
)
from hf_tryon.media.synthetic_image import SyntheticImage
from hf_tryon.media.video_reader import INPUT_VIDEO_SUFFIXES, Frame, VideoReader
from hf_tryon.media.video_writer import VideoWriter, validate_video_output
