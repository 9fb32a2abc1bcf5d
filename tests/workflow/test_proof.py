"""`make proof` on the stand-ins, up to its stopwatch, which needs a real driver."""

import json

import numpy as np
import pytest

from benchmarks.card import checks
from tests import graphs, models
from tests.project import ROOT
from tests.workflow.test_onnx_models import QUICK


@pytest.mark.thorough
@pytest.mark.parametrize("fault", [None, "cosine loss of nan", "clock gives"])
def test_the_models_check_takes_relative_paths_and_can_fail(project, monkeypatch, fault):
    def stopwatch(folder, sample, *engines):
        study = json.loads((folder / "results/summary.json").read_text())["studies"][0]
        outputs = graphs.run(models.mlp(), dict(np.load(sample)))
        outputs["y"] *= np.nan if fault == "cosine loss of nan" else 1
        times = [study["best_ms"] * (2 if fault else 1), study["baseline_ms"]]
        return times, outputs

    project.install_gpus("Imaginary GPU")
    for name, value in (project.env | {"PYTHONPATH": str(ROOT / "tests/doubles/site")}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(project.folder)
    monkeypatch.setattr(checks, "installed", lambda: "tensorrt")
    monkeypatch.setattr(checks, "stopwatch", stopwatch)
    monkeypatch.setattr(checks, "BUILDS", 1)
    monkeypatch.setattr(checks, "_DEADLINE", checks.time.monotonic() + 600)
    models.save(models.mlp(), project.folder / "net.onnx")
    np.savez("sample.npz", x=np.ones((2, 32), np.float32))
    config = {"model": "net.onnx", "inputs": "*.npz", "routes": "-tile=[0|2]", "timing": QUICK}
    (path := project.folder / "mine.yaml").write_text(json.dumps(config))
    rows = checks.model(path, project.folder / "proof")
    if fault:
        with pytest.raises(RuntimeError, match=fault):
            list(rows)
    else:
        assert "1.000 of routetune's" in dict(rows)["The winner, by the host's clock"]
