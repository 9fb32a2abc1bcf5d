import shutil
import subprocess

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


@pytest.fixture
def plugin(tmp_path):
    """Compiles a shared library from C."""
    if not shutil.which("cc"):
        pytest.skip("no C compiler to make a plugin library with")

    def compiled(source, name="libmine.so"):
        command = ["cc", "-shared", "-fPIC", "-x", "c", "-o", tmp_path / name, "-"]
        subprocess.run(command, input=source, text=True, check=True)
        return str(tmp_path / name)

    return compiled
