from importlib import import_module

import pytest

from tests.doubles.swap import doubles


@pytest.fixture
def gpu():
    with doubles() as fake:
        yield fake


@pytest.fixture
def device(gpu, monkeypatch):
    monkeypatch.setattr(import_module("routetune.backends.gpu.watch"), "_INTERVAL_S", 0)
    return import_module("routetune.backends.gpu.device").open_device()
