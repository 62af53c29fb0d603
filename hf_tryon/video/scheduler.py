"""The threads, the bounded queues and the batches with which the stages of one video overlap."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import partial, reduce
from itertools import chain

from hf_tryon.models.batching import map_batched
from hf_tryon.video.prefetch import map_in_threads, open_thread_pool, prefetch_items
from hf_tryon.video.segments import FrameSegment, batch_segments

CONCURRENT_BATCH_COUNT = 2
LARGE_FRAME_PIXEL_COUNT = 1_000_000  # above this, one keyframe is rendered at a time: each needs hundreds of MB
FRAME_QUEUE_DEPTH = 4


class StageScheduler(ExitStack):
    """Overlaps the stages on threads. Leaving the context stops them, from the last stage to the first."""

    def __init__(self, batch_size: int) -> None:
        super().__init__()
        self.batch_size = batch_size

    def map_stages(
        self, segments: Iterator[FrameSegment], *stages: Callable[[FrameSegment], FrameSegment]
    ) -> Iterator[FrameSegment]:
        """Apply the stateless `stages` in turn to several segments at once. One thread reads `segments`, in order."""

        def apply_stages(segment: FrameSegment) -> FrameSegment:
            return reduce(lambda result, stage: stage(result), stages, segment)

        first = next(segments)
        is_large = first.end_result and first.end_result.frame.rgb[..., 0].size > LARGE_FRAME_PIXEL_COUNT
        depth, batch_size = (1, 1) if is_large else (CONCURRENT_BATCH_COUNT, self.batch_size)
        segments = chain(iter([first]), segments)  # an exhausted iterator releases its list
        executor = self.enter_context(open_thread_pool(depth * batch_size))
        batches = self.enter_context(closing(prefetch_items(batch_segments(segments, batch_size), depth)))
        outputs = map_in_threads(partial(map_batched, apply_stages, executor=executor), batches, depth, depth)
        return chain.from_iterable(self.enter_context(closing(outputs)))

    def prefetch_frames[T](self, frames: Iterator[T]) -> Iterator[T]:
        """Produce `frames` on one thread, in order."""
        return self.enter_context(closing(prefetch_items(frames, FRAME_QUEUE_DEPTH)))
