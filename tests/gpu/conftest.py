"""These tests need a real GPU, and assert nothing about speed."""

import pytest


@pytest.fixture(scope="session")
def device():
    pytest.importorskip("pycuda", reason="PyCUDA is not installed")
    open_device = pytest.importorskip("routetune.backends.gpu.device").open_device
    from routetune.errors import MachineError

    try:
        return open_device()
    except MachineError as error:
        pytest.skip(str(error))
