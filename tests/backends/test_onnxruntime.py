import numpy as np
import onnx
import pytest
from onnx import helper

from routetune.backends.base import TrialSpec
from routetune.backends.onnxruntime import load
from routetune.backends.onnxruntime.backend import OnnxRuntime
from routetune.backends.onnxruntime.knobs import idle_in
from routetune.config import Settings
from routetune.errors import ConfigError
from routetune.space.knobs import knobs_of
from tests import gpu_models, graphs, models


@pytest.fixture
def prepared(tmp_path):
    def prepare(model, external=False, **config):
        path = models.save(model, tmp_path / "model.onnx", external)
        timing = {"warmup_seconds": 0, "max_seconds": 0.001} | config.pop("timing", {})
        settings = Settings.of({"model": path, "threads": 2, "timing": timing} | config)
        return OnnxRuntime(settings, tmp_path, OnnxRuntime(settings, tmp_path).prepare())

    return prepare


def built(backend, route):
    folder = backend.scratch / f"engine{len(list(backend.scratch.iterdir()))}"
    folder.mkdir()
    backend.build(route, folder)
    return folder


def fingerprint(backend, route):
    with backend.open(built(backend, route)) as runner:
        return runner.fingerprint()


def default_trial(backend):
    floors = backend.set_up(backend.scratch).floors
    (folder := backend.scratch / "engine").mkdir()
    return backend.trial(TrialSpec({}, "", folder, None, lambda _: None), backend.scratch), floors


def test_knobs_cover_the_optimizers_and_the_threads_given(tmp_path):
    knobs = knobs_of(OnnxRuntime(Settings(threads=6), tmp_path).identify().knobs)
    assert {"-optimizer:ConstantFolding", "-optimizer:ConvBNFusion"} <= knobs.keys()
    assert (knobs["-threads"].values, knobs["-threads"].default) == (("1", "2", "4", "6"), "6")
    assert knobs["-int8"].risk == "lossy"


def test_every_knob_that_is_no_optimizer_gives_another_engine(prepared):
    backend = prepared(models.mlp(), shapes={"x": "2x32"})
    routes = [
        {knob.name: value}
        for knob in knobs_of(backend.identify().knobs).values()
        for value in knob.values
        if value != knob.default and not knob.name.startswith(("-optimizer", "-gelu", "-fus"))
    ]
    routes.remove({"-level": "extended"})  # the last level is for convolutions
    prints = [fingerprint(backend, route) for route in [{}, *routes]]
    assert len(set(prints)) == len(prints) > 10


@pytest.mark.parametrize("external", [False, True])
def test_the_fingerprint_ignores_builds_and_idle_knobs_only(prepared, external):
    backend = prepared(models.cnn(), external)
    default = fingerprint(backend, {})
    assert {fingerprint(backend, {}) for _ in range(5)} == {default}
    assert fingerprint(backend, {"-optimizer:GeluFusionL2": "off"}) == default
    assert fingerprint(backend, {"-level": "none"}) != default


def test_a_rewrite_rule_that_is_switched_off_stays_off_in_the_engine(prepared):
    backend = prepared(models.embedding(), shapes={"ids": "1x3"})
    folders = [built(backend, route) for route in ({}, {"-optimizer:EliminateIdentity": "off"})]
    graphs = [onnx.load(folder / "model.onnx").graph for folder in folders]
    assert ["Identity" in [node.op_type for node in g.node] for g in graphs] == [False, True]


def test_int8_with_external_weights_leaves_the_models_folder_alone(prepared, tmp_path):
    backend = prepared(models.mlp(width=64), external=True, shapes={"x": "2x64"})
    folder = built(backend, {"-int8": "on"})
    (tmp_path / "weights.bin").unlink()
    with backend.open(folder) as runner:
        assert runner.infer({"x": np.ones((2, 64), np.float32)})["y"].any()
    assert [path.name for path in tmp_path.glob("*.onnx")] == ["model.onnx"]


@pytest.mark.parametrize("mode", ["warm", "cold", "batch"])
def test_each_mode_gives_its_samples(prepared, mode):
    timing = {"mode": mode, "rule": "count", "samples": 12, "min_samples": 12}
    outcome, _ = default_trial(prepared(models.nonzero(), timing=timing))
    assert len(outcome.timing["samples_ms"]) == 12
    assert outcome.accuracy["losses"]["y"]["l0"] == 0


def test_the_default_route_is_the_reference_on_request(prepared):
    outcome, floors = default_trial(prepared(models.cnn(), accuracy={"reference": "default"}))
    assert outcome.accuracy["losses"]["y"]["lInf"] == 0
    assert floors == {"y": 1e-4}


def test_a_reference_that_is_all_nan_checks_nothing_and_is_refused(prepared):
    nodes = [helper.make_node("Sub", ["x", "x"], ["z"]), helper.make_node("Div", ["z", "z"], ["y"])]
    backend = prepared(models.make(nodes, [("x", models.FLOAT, [2])], [("y", models.FLOAT, [2])]))
    with pytest.raises(ConfigError, match="'y' is all NaN"):
        backend.set_up(backend.scratch)


@pytest.mark.parametrize("kind, most", [("int8_weights", 0.03), ("int4_weights", 0.2)])
def test_weights_alone_are_quantized_for_matmulnbits(prepared, kind, most):
    model = models.mlp(width=128)
    backend = prepared(model, shapes={"x": "2x128"})
    folder = built(backend.variant({"-precision": kind, "-precision:1": "int8"}), {})
    operators = [node.op_type for node in onnx.load(folder / "model.onnx").graph.node]
    assert operators.count("MatMulNBits") == 1 and "MatMul" not in operators
    sample = {"x": models.weight(0, 2, 128)}
    exact = graphs.run(model, sample)["y"]
    for session in (load.load(folder), load._load_portable(folder, overflows=True)):
        assert (
            0 < np.linalg.norm(session.run(None, sample)[0] - exact) < most * np.linalg.norm(exact)
        )


def test_a_trial_names_the_optimizers_that_found_nothing_to_do(prepared, capfd):
    backend = prepared(models.cnn())
    idle = default_trial(backend)[0].idle
    assert "[I:" not in capfd.readouterr().err
    assert {*idle} < knobs_of(backend.identify().knobs).keys()
    assert "-optimizer:AttentionFusion" in idle
    passes = {*idle} - {*idle_in("")}  # without the rewrite rules, which are a guess
    assert fingerprint(backend, dict.fromkeys(passes, "off")) == fingerprint(backend, {})


@pytest.mark.parametrize("external", [False, True])
def test_offline_fusions_change_the_graph_and_not_its_outputs(prepared, external):
    model, (sample, *_) = gpu_models.transformer()
    backend = prepared(model, external)
    plain, fused = (
        built(backend, {"-level": "none"} | route) for route in ({}, {"-fusions": "bert"})
    )
    sizes = [len(onnx.load(folder / "model.onnx").graph.node) for folder in (plain, fused)]
    assert sizes[1] < sizes[0]
    outputs = [load.load(folder).run(None, sample)[0] for folder in (plain, fused)]
    np.testing.assert_allclose(*outputs, atol=1e-4)
    lowered = load.load(built(backend, {"-fusions": "bert", "-int8": "7bit"})).run(None, sample)[0]
    assert 0 < np.linalg.norm(lowered - outputs[0]) < 0.1 * np.linalg.norm(outputs[0])
