"""Runs each of our back ends through the exported contract suite."""

import json
import os

import pytest

from routetune.testing import BackendContract
from tests import kernels, models
from tests.doubles.swap import SITE, TOOLS
from tests.project import REFERENCES


class TestOurBackEnds(BackendContract):
    @pytest.fixture(params=["onnxruntime", "openvino", "tensorrt", "trtexec", "cuda", "opencl"])
    def config(self, request, project, monkeypatch):
        backend = request.param
        if backend == "trtexec":
            project.use_trtexec(*REFERENCES, "--accuracyThreshold=0.1")
            (project.folder / "script.json").write_text(json.dumps(project.script))
        elif backend in ("cuda", "opencl"):
            kernels.use_example(project, backend)
        else:
            model = models.save(models.cnn(), project.folder / "model.onnx")
            timing = {"warmup_seconds": 0.001, "max_seconds": 0.01}
            project.config = {"backend": backend, "model": model, "timing": timing}
        monkeypatch.chdir(project.folder)
        for name, value in (project.env | {"CUDA_VISIBLE_DEVICES": "0"}).items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("PATH", str(TOOLS), prepend=os.pathsep)
        monkeypatch.setenv("PYTHONPATH", str(SITE), prepend=os.pathsep)
        return project.config

    @pytest.fixture
    def edit(self, project):
        def change():
            other = models.cnn()
            other.graph.node[1].op_type = "Tanh"
            models.save(other, project.folder / "model.onnx")
            for source in project.folder.glob("transpose.*"):
                source.write_text(source.read_text().replace("x < width", "x < width - 1"))

        return change
