"""A pipeline with no networks, for testing the app: it paints the garment's mean color in a corner of the person."""

import threading
from collections import deque
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
from PIL import Image

from hf_tryon.media import Frame, VideoReader, VideoWriter, read_photo
from hf_tryon.outputs import VideoStep

CORNER_PX = 16
FAKE_CHEST_CM = 110
WARNING = "A <b>fake</b> result."


def paint_corner(image, garment_image):
    image = image.copy()
    image[:CORNER_PX, :CORNER_PX] = garment_image.mean(axis=(0, 1))
    return image


class FakePipeline:
    """`calls` holds the latest (method name, arguments). Clearing `gate` pauses photos and videos until it is set."""

    def __init__(self):
        self.calls = deque(maxlen=100)
        self.gate = threading.Event()
        self.gate.set()
        self.open_video_count = 0

    def get_last_call(self, method_name):
        return next((arguments for name, arguments in reversed(list(self.calls)) if name == method_name), None)

    def person(self, picture, who=0):
        self.calls.append(("person", {"who": who}))
        return read_photo(picture)

    def garment(self, picture, category="auto", back=None):
        if isinstance(picture, list):
            return SimpleNamespace(image=np.vstack([outfit.image[:1, :1] for outfit in picture]), category="outfit")
        self.calls.append(("garment", {"category": category, "back": back and back.name}))
        return SimpleNamespace(image=read_photo(picture), category=category.replace("auto", "top"), preview=None)

    def photo(self, person, garment, stages=False, **options):
        self.calls.append(("photo", options))
        self.gate.wait()
        image = Image.fromarray(paint_corner(person, garment.image))
        stage_images = {"warp": image} if stages else {}
        return SimpleNamespace(image=image, category=garment.category, warnings=(WARNING,), stages=stage_images)

    def sizes(self, person, chart, worn=None, height=None, garment=None, **options):
        self.calls.append(("sizes", {"chart": chart, "worn": worn, "height": height, **options}))
        image = Image.fromarray(person)
        result = SimpleNamespace(
            image=image, with_guides=image.copy, with_fit_map=image.copy, assumptions=(), warnings=()
        )
        return SimpleNamespace(
            results=dict.fromkeys(chart, result),
            advice=chart.recommend_size(chest=FAKE_CHEST_CM),
            box=SimpleNamespace(left=0, top=0, right=image.width, bottom=image.height),
            sheet=lambda: Image.fromarray(np.hstack([person] * len(chart))),
        )

    def video_steps(self, clip, garment, output, **options):
        self.calls.append(("video_steps", options))
        self.open_video_count += 1
        try:
            with VideoReader(clip, options["start"], options["end"]) as reader, VideoWriter(output, reader) as writer:
                for index, frame in enumerate(reader):
                    image = paint_corner(frame.rgb, garment.image) if garment else frame.rgb
                    writer.write(Frame(image, frame.time_s, frame.duration_s))
                    step = VideoStep(index, reader.frame_count, image, dressed=True, dressed_frames=index + 1)
                    yield step
                    while not self.gate.wait(0.1):
                        yield replace(step, dressed=False)  # a job stops only where it yields
        finally:
            self.open_video_count -= 1

    def mirror(self, garment):
        return FakeLiveSession(self.calls)


class FakeLiveSession:
    def __init__(self, calls):
        self.calls = calls

    def wear(self, garment, **options):
        self.calls.append(("wear", options))
        self.garment = garment

    def dress(self, image):
        return paint_corner(image, self.garment.image)
