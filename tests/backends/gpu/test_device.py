import subprocess
import sys
from importlib import import_module

import numpy as np
import pytest

from routetune.errors import MachineError, RouteError
from tests.doubles.swap import SITE


def open_device():
    return import_module("routetune.backends.gpu.device").open_device()


def buffer(kind):
    stream = import_module("pycuda.driver").Stream()
    return getattr(import_module("routetune.backends.gpu.memory"), kind)(stream)


def test_a_process_opens_its_device_once(gpu, device):
    assert open_device() is device
    assert gpu.contexts == 1
    assert device.environment() == {
        "device": "Fake GPU",
        "compute_capability": "9.0",
        "multiprocessors": "16",
        "cuda_driver": "13.2",
    }


def test_the_context_is_popped_at_exit(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(SITE), prepend=":")
    code = "from routetune.backends.gpu.device import open_device; open_device()"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("lacking, words", [("has_driver", "libcuda"), ("present", "no CUDA")])
def test_no_driver_or_device_is_the_machines_fault(gpu, lacking, words):
    setattr(gpu, lacking, False)
    with pytest.raises(MachineError, match=words):
        open_device()


def test_running_out_of_memory_is_the_routes_fault(gpu, device):
    with pytest.raises(RouteError, match="out of memory"), device.assigning_blame():
        buffer("DeviceBuffer").reserve(gpu.total_bytes + 1)


@pytest.mark.parametrize(
    "fault, blamed",
    [
        ("an illegal memory access was encountered", RouteError),
        ("unspecified launch failure", RouteError),
        ("uncorrectable ECC error encountered", MachineError),
        ("unknown error", MachineError),
    ],
)
def test_a_lasting_error_is_blamed_by_its_kind(gpu, device, fault, blamed):
    gpu.fault = fault
    with pytest.raises(blamed, match=fault):
        device.memory_in_use()
    with pytest.raises(blamed), device.assigning_blame():
        raise RouteError("The build failed.")


def test_a_lost_gpu_excuses_the_route(gpu, device):
    gpu.lost = True
    with pytest.raises(MachineError, match="is lost"), device.assigning_blame():
        raise RouteError("The build failed.")


def test_a_librarys_words_do_not_condemn_a_healthy_gpu(device):
    with pytest.raises(RouteError), device.assigning_blame():
        raise RouteError("The build failed: unknown error in a layer")


@pytest.mark.parametrize("kind", ["DeviceBuffer", "HostBuffer"])
def test_buffers_grow_and_are_never_null(device, kind):
    memory = buffer(kind)
    for size in (0, 3, 1000, 5):
        content = np.arange(size).astype(np.uint8)
        assert memory.write(content)
        np.testing.assert_array_equal(memory.read(size), content)
    assert device.memory_in_use() == (1000 if kind == "DeviceBuffer" else 0)
    memory.free()
    memory.free()
    assert device.memory_in_use() == 0
