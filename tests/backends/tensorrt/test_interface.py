import json
import runpy
from importlib import import_module

import numpy as np
import pytest

from routetune.errors import RouteError
from tests.backends.tensorrt.studies import with_defaults


def test_an_engine_takes_an_optional_input(gpu, tmp_path):
    sample = {"x": np.ones(4, "f"), "heat": np.float32([4]), "axis": np.array([0])}
    with with_defaults(tmp_path).open() as runner:
        outputs = runner.infer(sample | {"idle": np.zeros(1, "f")})
    assert outputs["y"].tolist() == [1]


def test_a_network_that_lacks_an_input_is_the_routes_fault(gpu, tmp_path, monkeypatch):
    study = with_defaults(tmp_path)
    monkeypatch.setattr(import_module("tensorrt").INetworkDefinition, "num_inputs", 3)
    with pytest.raises(RouteError, match="differ from the model's in 'idle'"):
        study.build()


def test_on_another_gpu_loading_says_where_it_was_built(gpu, study):
    folder, built_on = study.build(), gpu.name
    tuned = json.loads((folder / "tuned_on.json").read_text())
    assert tuned["tensorrt"] == import_module("tensorrt").__version__
    gpu.name = "Another GPU"
    with pytest.raises(
        RuntimeError, match=f"built with TensorRT .* on {built_on} .*tune the model"
    ):
        runpy.run_path(folder / "load.py")["load"]()
