"""Device placement, as far as a CPU can check it.

Tensors that a GPU run would leave on the host are flagged. No operator may mix them with the others, and the others
need `.cpu()` before a conversion to NumPy.
"""

import sys

import cv2
import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from hf_tryon.examples import GARMENT, PERSON
from hf_tryon.media import read_photo

CPU_ONLY_FILES = ("onnx_runtime.py", "resampling.py", "memory_layout.py")  # these check the device first
NUMPY_CONVERSIONS = "numpy", "__array__"
CROSS_DEVICE_FUNCTIONS = "__getitem__", "__setitem__", "copy_"


def find_project_caller():
    frame = sys._getframe(2)
    while frame and "hf_tryon" not in frame.f_globals.get("__name__", ""):
        frame = frame.f_back
    return frame and (frame.f_code.co_filename, frame.f_lineno)


class DeviceCheckMode(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.violations = set()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        name = function.__name__
        result = function(*args, **kwargs)
        leaves = tree_leaves((args, kwargs))
        tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
        on_host = [hasattr(tensor, "on_host") for tensor in tensors if tensor.ndim]
        is_transfer = any(isinstance(leaf, torch.device) for leaf in leaves) or (name == "to" and len(tensors) > 1)
        mixes_devices = len(set(on_host)) > 1 and not is_transfer and name not in CROSS_DEVICE_FUNCTIONS
        is_violation = mixes_devices or (name in NUMPY_CONVERSIONS and not all(on_host))
        if is_violation and (location := find_project_caller()) and not location[0].endswith(CPU_ONLY_FILES):
            self.violations.add(location)
        stays_on_host = name == "cpu" or (not is_transfer and (hasattr(tensors[0], "on_host") if tensors else True))
        if name in ("cpu", "to") and isinstance(result, torch.Tensor):
            result = result.view_as(result)
        for tensor in tree_leaves(result) if stays_on_host else []:
            if isinstance(tensor, torch.Tensor):
                tensor.on_host = True
        return result


@pytest.fixture
def device_check(monkeypatch):
    from_numpy = torch.from_numpy

    def create_host_tensor(array):
        tensor = from_numpy(array)
        if not find_project_caller()[0].endswith(CPU_ONLY_FILES):
            tensor.on_host = True
        return tensor

    monkeypatch.setattr(torch, "from_numpy", create_host_tensor)
    return DeviceCheckMode()


def test_a_tensor_on_the_wrong_device_is_detected(device_check):
    with device_check:
        exec("torch.ones(2) + torch.ones(2, device=torch.device('cpu'))", {"__name__": "hf_tryon", "torch": torch})
    assert device_check.violations


def test_dressing_keeps_its_tensors_on_the_networks_device(pipe, device_check):
    person, garment = (cv2.resize(read_photo(path), (288, 384)) for path in (PERSON, GARMENT))
    with device_check:
        outfit = pipe.garment(garment, "outfit")
        pipe.photo(person, outfit)
        mirror = pipe.mirror(outfit)
        for shift in (0, 20):
            mirror.dress(person[:, shift : shift + 260])
    assert mirror.dressed and not device_check.violations
