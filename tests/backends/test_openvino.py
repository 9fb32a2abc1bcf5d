import json
import os
import subprocess
import sys

import numpy as np
import pytest
from onnx import helper

from routetune.backends.openvino import load
from routetune.errors import ConfigError, RouteError
from routetune.model.precision.quantizers import products_overflow
from routetune.space.knobs import knobs_of
from tests import gpu_models, graphs, models
from tests.backends.tensorrt.studies import SCENES, Study, with_defaults

OPENVINO = {"backend": "openvino"}


def kernels(folder):
    """The types that the compiled model's products and convolutions compute in."""
    infos = (node.get_rt_info() for node in load.load(folder).get_runtime_model().get_ops())
    heavy = (i for i in infos if i["layerType"].astype(str) in ("FullyConnected", "Convolution"))
    return {info["runtimePrecision"].astype(str) for info in heavy}


@pytest.mark.parametrize("name", SCENES)
def test_the_default_route_gives_the_models_outputs(tmp_path, name):
    study = SCENES[name].study(tmp_path, **OPENVINO)
    with study.open() as runner:
        study.assert_matches_onnxruntime(runner, tolerance=1e-5)


def test_every_knobs_value_compiles_and_no_safe_one_changes_the_outputs(tmp_path):
    study = Study(tmp_path, models.cnn(), threads=2, **OPENVINO)
    expected = graphs.run(models.cnn(), study.samples[0])["y"]
    for knob in knobs_of(study.backend.identify().knobs).values():
        for value in set(knob.values) - {knob.default}:
            with study.open({knob.name: value}) as runner:
                found = runner.infer(study.samples[0])["y"]
            np.testing.assert_allclose(found, expected, atol=1e-5 if knob.risk == "safe" else 0.1)


def test_static_shapes_take_the_declared_range_and_no_more(tmp_path):
    shapes = {"x": {"min": "1x32", "opt": "2x32", "max": "4x32"}}
    study = Study(tmp_path, models.mlp(), shapes=shapes, **OPENVINO)
    with study.open({"-static_shapes": "on"}) as runner:
        for rows in (1, 4):
            assert runner.infer({"x": np.ones((rows, 32), np.float32)})["y"].shape == (rows, 32)
        with pytest.raises(RouteError, match="does not run"):
            runner.infer({"x": np.ones((5, 32), np.float32)})


@pytest.mark.parametrize(
    "model, kind, most",
    [
        ("transformer", "int8", 0.04),
        ("transformer", "int8_smooth", 0.04),
        ("resnet", "int8", 0.04),
        ("decoding_step", "int8_weights", 0.02),
        ("decoding_step", "int4_weights", 0.2),
    ],
)
def test_a_quantized_graph_runs_in_integers_and_is_close(tmp_path, model, kind, most):
    floats, samples = getattr(gpu_models, model)()
    study = Study(tmp_path, floats, samples, **OPENVINO)
    study.backend = study.backend.variant({"-precision": kind})
    compiled = load.load(folder := study.build())
    exact = graphs.run(floats, samples[0])["y"]
    assert 1e-4 < np.linalg.norm(compiled(samples[0])["y"] - exact) / np.linalg.norm(exact) < most
    assert kernels(folder) <= ({"i4"} if kind == "int4_weights" else {"i8", "u8"})


def test_where_sums_would_overflow_an_engine_from_elsewhere_computes_in_floats(
    tmp_path, monkeypatch, caplog
):
    caplog.set_level("WARNING")  # the quantizers of earlier tests have raised it
    assert load.sums_overflow() == products_overflow()
    study = Study(tmp_path, *gpu_models.resnet(), **OPENVINO)
    study.backend = study.backend.variant({"-precision": "int8"})
    monkeypatch.setattr(load, "sums_overflow", lambda: False)
    folder = study.build()
    assert "f32" not in kernels(folder) and not caplog.text
    monkeypatch.setattr(load, "sums_overflow", lambda: True)
    assert kernels(folder) == {"f32"} and "would overflow" in caplog.text


def test_an_optional_input_stays_an_input(tmp_path):
    folder = with_defaults(tmp_path, config=OPENVINO).build()
    assert "heat" in {port.any_name for port in load.load(folder).inputs}
    assert np.load(folder / "defaults.npz")["heat"] == 2


def test_an_unknown_operator_is_named(tmp_path):
    ports = [[(name, models.FLOAT, [2])] for name in "xy"]
    model = models.make([helper.make_node("Mine", ["x"], ["y"], domain="mine")], *ports)
    with pytest.raises(ConfigError, match=r"OpenVINO cannot read .*Mine"):
        Study(tmp_path, model, **OPENVINO).build()


def test_the_folder_loads_on_its_own_and_opens_no_connection(tmp_path):
    folder = Study(tmp_path, models.cnn(), **OPENVINO).build()
    code = """
import sys
def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "urllib.Request", "os.fork"):
        print(event, flush=True)
        raise SystemExit(1)
sys.addaudithook(refuse)
from load import load
assert len(load().inputs) == 1 and "routetune" not in sys.modules
"""
    (home := tmp_path / "home").mkdir()
    env = {"HOME": str(home), "PATH": os.environ["PATH"]}
    done = subprocess.run(
        [sys.executable, "-B", "-c", code], cwd=folder, env=env, capture_output=True
    )
    assert (done.returncode, done.stdout, list(home.iterdir())) == (0, b"", [])
    assert json.loads((folder / "options.json").read_text())["INFERENCE_PRECISION_HINT"] == "f32"
