import pytest

from tests import models
from tests.backends.tensorrt.studies import Study
from tests.doubles.swap import doubles


@pytest.fixture
def gpu():
    """The double of TensorRT reads FAKE_TENSORRT_VERSION when the back end first uses it."""
    with doubles() as fake:
        yield fake


@pytest.fixture
def study(gpu, tmp_path):
    return Study(tmp_path, models.mlp(), shapes={"x": "2x32"})
