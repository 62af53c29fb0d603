"""Pipelining of generator stages across threads. One frame's tensors are too small for torch to parallelize well."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import repeat, takewhile
from threading import Lock

import torch

CONCURRENT_STAGE_COUNT = 3  # share torch's threads
_DEFAULT_THREAD_COUNT_LOCK = Lock()


@contextmanager
def open_thread_pool(worker_count: int, share_count: int = CONCURRENT_STAGE_COUNT) -> Iterator[ThreadPoolExecutor]:
    """Each worker gets 1 / `share_count` of torch's threads, because OpenMP's spin when they outnumber the cores.

    On exit, pending tasks are cancelled and running ones are awaited.
    """
    thread_count = max(1, torch.get_num_threads() // share_count)
    executor = ThreadPoolExecutor(worker_count, initializer=_set_local_thread_count, initargs=(thread_count,))
    try:
        yield executor
    finally:
        executor.shutdown(cancel_futures=True)


def call_concurrently[A, B](first: Callable[[], A], second: Callable[[], B]) -> tuple[A, B]:
    """Call two functions, each with half of torch's threads. If both raise, the error of `first` propagates."""
    with open_thread_pool(2, share_count=2) as executor:
        first_future, second_future = executor.submit(first), executor.submit(second)
        return first_future.result(), second_future.result()


def map_in_threads[T, R](
    function: Callable[[T], R], items: Iterable[T], worker_count: int, depth: int
) -> Generator[R, None, None]:
    """`map(function, items)` on `worker_count` threads, in order, at most `depth` items ahead of the consumer.

    The first result is yielded before a second item is read, for low latency. Closing the generator stops the threads.
    """
    pending: deque[Future[R]] = deque()
    with open_thread_pool(worker_count) as executor:
        for index, item in enumerate(items):
            pending.append(executor.submit(function, item))
            while pending and (len(pending) > (depth if index else 0) or pending[0].done()):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def prefetch_items[T](items: Iterator[T], depth: int) -> Generator[T, None, None]:
    """Produce `items` in another thread, at most `depth` ahead of the consumer. No item may be None."""
    results = map_in_threads(lambda _: next(items, None), repeat(None), 1, depth)
    try:
        yield from takewhile(lambda item: item is not None, results)
    finally:
        results.close()


def _set_local_thread_count(count: int) -> None:
    """Set torch's thread count for this thread. Torch also stores it as the default, which another thread restores."""
    with _DEFAULT_THREAD_COUNT_LOCK, ThreadPoolExecutor(1) as executor:
        default_count = torch.get_num_threads()
        torch.set_num_threads(count)
        executor.submit(torch.set_num_threads, default_count)
