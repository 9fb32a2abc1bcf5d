"""The cuda back end through the whole workflow, with its events, flush, graphs and slots."""

import os
import shutil

import pytest

from tests import kernels
from tests.kernels import QUICK, N, X

ADD_ONE = """
extern "C" __global__ void add_one(float *x, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (blockDim.x == 8) *(volatile int *)(size_t)(n & 8) = 1;
    if (i < n) x[i] += blockDim.x == 4 ? 2 : 1;
}
"""


@pytest.fixture
def project(project, device):
    """It sees this machine's GPUs."""
    pytest.importorskip("snakemake")
    if not shutil.which("nvcc"):
        pytest.skip("nvcc is not on PATH")
    project.env = dict(os.environ)
    if "PYTHONPATH" in project.env:  # the run has another working directory
        paths = project.env["PYTHONPATH"].split(os.pathsep)
        project.env["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, paths))
    return project


def test_the_example_is_tuned(project):
    pytest.importorskip("cuda.bindings")
    routes = "-define:ROWS=[1|4] -local_y=[4|16] -local_x=[8|16]"
    kernels.use_example(project, "cuda").run(routes=routes, search="full")
    tried = [project.trial(row["index"]) for row in project.trials]
    assert [trial["status"] for trial in tried] == ["ok"] * 8
    assert all(trial["loss"] == 0 and trial["timing"]["cuda_graph"] for trial in tried)
    row = kernels.table(project)
    assert row["global_size"][0] % row["local_size"][0] == 0
    assert (project.results / "transpose/best/kernel.cubin").read_bytes().startswith(b"\x7fELF")


def test_a_fault_and_a_wrong_value_spoil_no_other_size_in_cold_timing(project):
    (project.folder / "add.cu").write_text(ADD_ONE)
    kernel = {"source": "add.cu", "entry": "add_one", "arguments": [X, N], "global_size": ["n"]}
    project.run(
        kernel=kernel | {"local_size": [32]}, search="full", timing=QUICK | {"mode": "cold"}
    )
    assert project.statuses == {
        **dict.fromkeys(["", "-local_x=2", "-local_x=16", "-local_x=64"], "ok"),
        **{"-local_x=4": "inaccurate", "-local_x=8": "failed"},
    }
