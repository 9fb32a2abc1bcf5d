import shutil

import pytest

from routetune.backends.cuda import nvcc
from routetune.backends.kernel.source import Source, with_defines
from routetune.errors import MachineError, RouteError
from tests.project import ROOT

needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="there is no CUDA toolkit")


@needs_nvcc
def test_the_example_compiles_once(tmp_path, monkeypatch):
    text = with_defines(Source(ROOT / "config/examples/transpose.cu", []).text, {"ROWS": "4"})
    cubin = nvcc.cubin(text, "sm_80", [], tmp_path)
    assert cubin.startswith(b"\x7fELF") and b"\0transpose\0" in cubin
    monkeypatch.setenv("PATH", "")
    assert nvcc.cubin(text, "sm_80", [], tmp_path) == cubin


@needs_nvcc
def test_an_error_names_the_users_line(tmp_path):
    text = Source(ROOT / "config/examples/transpose.cu", []).text
    with pytest.raises(RouteError, match=r"transpose\.cu\(4\).*ROWS"):
        nvcc.cubin(text, "sm_80", [], tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_missing_toolkit_is_the_machines_fault(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(MachineError, match="CUDA toolkit"):
        nvcc.version()
