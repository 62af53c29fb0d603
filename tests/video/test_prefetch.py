import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import torch

from hf_tryon.video.prefetch import call_concurrently, map_in_threads, prefetch_items


def test_order_and_default_thread_count_are_preserved(request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(threads := 4)
    assert list(map_in_threads(abs, range(0, -50, -1), worker_count=3, depth=4)) == list(range(50))
    assert torch.get_num_threads() == ThreadPoolExecutor(1).submit(torch.get_num_threads).result() == threads


def test_prefetching_is_bounded_by_depth():
    source = itertools.count()
    items = prefetch_items(source, depth=3)
    assert [next(items) for _ in range(5)] == [0, 1, 2, 3, 4]
    items.close()
    assert next(source) <= 5 + 3


def test_an_exception_reaches_the_consumer():
    with pytest.raises(ZeroDivisionError):
        list(prefetch_items((1 / n for n in (2, 1, 0)), depth=2))


def test_concurrent_calls_overlap_and_the_first_error_wins():
    barrier = threading.Barrier(2, timeout=60)
    assert sorted(call_concurrently(barrier.wait, barrier.wait)) == [0, 1]
    with pytest.raises(ZeroDivisionError):
        call_concurrently(lambda: (barrier.wait(), 1 / 0), lambda: (barrier.wait(), {}["missing"]))
