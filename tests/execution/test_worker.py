from operator import methodcaller

import numpy as np
import onnxruntime
import pytest

from routetune.config import Settings
from routetune.execution.worker import BackendSpec, Task, answer


@pytest.mark.parametrize(
    ("call", "fault"),
    [
        (lambda _: onnxruntime.InferenceSession(b"no model"), "RouteError"),
        (lambda _: bytearray(2**60), "RouteError"),
        (methodcaller("misspelt"), "InternalError"),
        (lambda _: np.float32(1), "InternalError"),
        (lambda _: __import__("not_installed"), "MachineError"),
    ],
)
def test_only_the_devices_library_or_memory_can_fail_a_route_unexpectedly(tmp_path, call, fault):
    assert answer(Task(BackendSpec(Settings(backend="onnxruntime"), tmp_path), call)).fault == fault
