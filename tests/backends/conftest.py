import shutil
import subprocess

import pytest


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
