"""Batching of the model calls of independent tasks, each of which is written for one sample."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Executor, Future
from contextvars import ContextVar
from dataclasses import dataclass, field
from queue import SimpleQueue
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_map


@dataclass(frozen=True)
class _ModelCall:
    model: torch.nn.Module
    arguments: tuple[tuple[Any, ...], dict[str, Any]]
    output: Future[Any] = field(default_factory=Future)

    def get_signature(self) -> Hashable:
        """Calls with equal signatures can be concatenated. Padding is no alternative: it would change the results."""
        leaves, structure = tree_flatten(self.arguments)
        return self.model, str(structure), *(leaf.shape if isinstance(leaf, Tensor) else leaf for leaf in leaves)


# Set while a task of `map_batched` runs. A task puts each of its calls there, and None when it ends.
_call_queue: ContextVar[SimpleQueue[_ModelCall | None] | None] = ContextVar("call_queue", default=None)


def map_batched[T, R](function: Callable[[T], R], items: Sequence[T], executor: Executor) -> list[R]:
    """`map(function, items)` for inference, with the calls to each `TryOnModel` merged into batches.

    Every task runs on `executor` up to its next call. This thread then runs all those calls, and the tasks resume. The
    batches therefore do not depend on timing. `executor` must have an idle worker for each item.
    """
    if len(items) == 1:
        return [function(items[0])]
    queue: SimpleQueue[_ModelCall | None] = SimpleQueue()

    def run_task(item: T) -> R:
        token = _call_queue.set(queue)
        try:
            return function(item)
        finally:
            _call_queue.reset(token)
            queue.put(None)

    results = [executor.submit(run_task, item) for item in items]
    running_count = len(items)
    while running_count:
        batches = defaultdict(list)
        for call in filter(None, [queue.get() for _ in range(running_count)]):
            batches[call.get_signature()].append(call)
        running_count = sum(map(len, batches.values()))
        for calls in batches.values():
            _run_batch(calls)
    return [result.result() for result in results]


def defer_call(model: torch.nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Future[Any] | None:
    """In a task of `map_batched`, queue a call to `model` and return its future output. Otherwise return None."""
    if (queue := _call_queue.get()) is None:
        return None
    call = _ModelCall(model, (args, kwargs))
    queue.put(call)
    return call.output


@torch.inference_mode()
def _run_batch(calls: list[_ModelCall]) -> None:
    def concatenate_leaves(*leaves: Any) -> Any:
        return torch.cat(leaves) if isinstance(leaves[0], Tensor) else leaves[0]

    try:
        args, kwargs = tree_map(concatenate_leaves, *(call.arguments for call in calls))
        output = calls[0].model(*args, **kwargs)
        chunks = {name: tensor.chunk(len(calls)) for name, tensor in output.items()}
    except Exception as error:  # every task must resume
        for call in calls:
            call.output.set_exception(error)
        return
    for index, call in enumerate(calls):
        call.output.set_result(type(output)(**{name: tensors[index] for name, tensors in chunks.items()}))
