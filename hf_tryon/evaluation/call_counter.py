"""Counts of the torch calls that a GPU would run, which can be taken without one."""

from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

SYNCHRONIZING_FUNCTIONS = {"cpu", "item", "tolist", "nonzero", "__bool__", "__float__", "__int__", "__index__"}


class CallCounter(TorchFunctionMode):
    """A context manager that counts this thread's calls. `Tensor.is_cpu` is False in it, so OpenCV replaces none.

    Attributes:
        operator_count: Calls to torch, views included. A graph in ONNX Runtime is not counted.
        synchronization_count: Those of them at which the host would wait for a result from the device.
    """

    def __init__(self) -> None:
        super().__init__()
        self.operator_count = 0
        self.synchronization_count = 0

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        if function == torch.Tensor.is_cpu.__get__:  # type: ignore[attr-defined]
            return False
        name = function.__name__
        has_mask_index = name == "__getitem__" and any(
            isinstance(index, torch.Tensor) and index.dtype == torch.bool for index in tree_leaves(args[1])
        )
        self.operator_count += name != "__get__"
        self.synchronization_count += name in SYNCHRONIZING_FUNCTIONS or has_mask_index
        return function(*args, **kwargs or {})
