"""Virtual try-on for photos and clips."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from hf_tryon.errors import TryOnError

if TYPE_CHECKING:
    from hf_tryon.pipeline import TryOnPipeline
    from hf_tryon.sizing.chart import SizeChart
    from hf_tryon.sizing.measurements import GarmentSize

__all__ = ["GarmentSize", "SizeChart", "TryOnError", "TryOnPipeline"]
_MODULES = {"GarmentSize": "sizing.measurements", "SizeChart": "sizing.chart", "TryOnPipeline": "pipeline"}

# By default, idle threads of torch and of NumPy busy-wait for milliseconds, which starves the other stages. The
# libraries read these variables when they are imported.
os.environ.setdefault("GOMP_SPINCOUNT", "10000")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")  # log2 of the clock cycles


def __getattr__(name: str) -> Any:
    """Import the class `name` on first use, so that `hf-tryon --help` does not wait for torch."""
    if name in _MODULES:
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
