"""`device="auto"` and the thread count in a container."""

import pytest
import torch

from hf_tryon import TryOnError
from hf_tryon.models import devices


def test_auto_skips_a_gpu_without_kernels(monkeypatch, caplog):
    def fail_kernel(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nDetails")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", fail_kernel)
    assert devices.select_device("auto") == torch.device("cpu")
    assert "no kernel image" in caplog.text
    with pytest.raises(TryOnError, match="device=cuda is not available: CUDA error: no kernel image"):
        devices.select_device("cuda")


@pytest.mark.parametrize(
    ("cpu_max", "environment", "expected"),
    [
        ("150000 100000", {}, [2]),
        ("20000 100000", {}, [1]),
        ("max 100000", {}, []),
        ("6400000 100000", {}, []),
        ("max 100000", {"CPU_CORES": "2"}, [2]),
        ("150000 100000", {"OMP_NUM_THREADS": "16"}, []),
    ],
)
def test_thread_count_follows_the_cpu_quota(tmp_path, monkeypatch, cpu_max, environment, expected):
    thread_counts = []
    (tmp_path / "cpu.max").write_text(cpu_max)
    monkeypatch.setattr(devices, "CGROUP_CPU_LIMIT_PATH", tmp_path / "cpu.max")
    monkeypatch.setattr(devices.os, "environ", environment)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 16)
    monkeypatch.setattr(torch, "set_num_threads", thread_counts.append)
    devices.limit_threads()
    assert thread_counts == expected


@pytest.mark.parametrize(("environment", "expected"), [({}, [1]), ({"OPENCV_FOR_THREADS_NUM": "4"}, [])])
def test_opencv_uses_one_thread_unless_configured(monkeypatch, environment, expected):
    thread_counts = []
    monkeypatch.setattr(devices.os, "environ", environment)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    monkeypatch.setattr(devices.cv2, "setNumThreads", thread_counts.append)
    devices.limit_threads()
    assert thread_counts == expected
