"""Every model that is handed over has the inputs, outputs and metadata of the user's."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator

from routetune.backends.onnxruntime import load
from routetune.backends.onnxruntime.backend import OnnxRuntime
from routetune.errors import RouteError
from routetune.model.interface import restore_interface
from routetune.model.parts.flow import frame_of
from routetune.model.parts.folder import merge, split
from routetune.model.parts.running import Cpu
from tests import models
from tests.engines import Engines
from tests.model.test_precision import EVERY_KIND, lowered

X = {"x": np.random.default_rng(0).normal(size=(4, 32)).astype(np.float32), "idle": np.int64([0])}
GIVEN = X | {"heat": np.float32([0.25]), "table": models.weight(7, 32, 32)}


def described(opset=17):
    """`heat`, `table` and `spare` have stored values. Nothing reads `idle` or `spare`."""
    nodes = [
        helper.make_node("MatMul", ["x", "w0"], ["hidden"]),
        helper.make_node("MatMul", ["hidden", "table"], ["mixed"]),
        helper.make_node("Neg", ["heat"], ["cold"]),
        helper.make_node("MatMul", ["mixed", "w1"], ["last"]),
        helper.make_node("Div", ["last", "cold"], ["y"]),
    ]
    weights = {name: models.weight(n, 32, 32) for n, name in enumerate(["w0", "w1", "table"])}
    weights |= {"heat": np.float32([1]), "spare": np.float32([3])}
    inputs = [
        *(("heat", 1, [1]), ("x", 1, ["rows", 32]), ("idle", models.INT64, [1])),
        *(("table", 1, [32, 32]), ("spare", 1, [1])),
    ]
    outputs = [("y", 1, ["answers", "width"]), ("hidden", 1, [None, 32])]
    model = models.make(nodes, inputs, outputs, weights, opset)
    model.producer_name, model.producer_version, model.domain = "mine", "0.3", "org.example"
    model.model_version, model.doc_string, model.graph.doc_string = 7, "A model.", "A graph."
    model.graph.input[1].doc_string = model.graph.output[0].doc_string = "A tensor."
    helper.set_model_props(model, {"labels": "a,b", "author": "me"})
    model.graph.metadata_props.add(key="stage", value="final")
    return model


def said(model):
    """All of a model but what it computes with."""
    copy = onnx.ModelProto.FromString(model.SerializeToString())
    for field in ("node", "initializer", "value_info"):
        copy.graph.ClearField(field)
    for field in ("ir_version", "opset_import"):
        copy.ClearField(field)
    return str(copy)


def assert_behaves_alike(run):
    for sample in (X, GIVEN):
        (exact,) = ReferenceEvaluator(described()).run(["y"], sample)
        assert np.linalg.norm(run(["y"], sample)[0] - exact) < 0.06 * np.linalg.norm(exact)


@pytest.mark.parametrize("opset", [10, 17])
@pytest.mark.parametrize("target, kind", EVERY_KIND)
def test_lowering_keeps_it(tmp_path, target, kind, opset):
    result = lowered(described(opset), target, {"-precision": kind}, [X, GIVEN], tmp_path)
    assert said(result) == said(described()) and len(result.graph.node) > 5
    assert_behaves_alike(ReferenceEvaluator(result).run if kind == "bf16" else session(result).run)


def session(model):
    return load.ort.InferenceSession(model.SerializeToString())


def seen(session):
    ports = session.get_inputs(), session.get_overridable_initializers(), session.get_outputs()
    return [[(port.name, port.type, port.shape) for port in some] for some in ports]


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize(
    "route", [{}, {"-level": "none"}, {"-int8": "7bit"}, {"-precision": "int8"}]
)
def test_an_engine_and_its_portable_model_keep_it(tmp_path, route, external):
    path = models.save(described(), tmp_path / "m.onnx", external)
    backend = Engines(tmp_path, path, shapes={"x": "4x32"}).backend.variant(route)
    (folder := tmp_path / "engine").mkdir()
    backend.build(route, folder)
    for name in ("model.onnx", "portable/model.onnx"):
        assert said(onnx.load(folder / name, load_external_data=False)) == said(described())
    for loaded in (load.load(folder), *(load._load_portable(folder, o) for o in (False, True))):
        assert seen(loaded) == seen(session(described()))
        assert_behaves_alike(loaded.run)


@pytest.mark.parametrize("external", [False, True])
def test_split_and_merge_keep_it(tmp_path, external):
    source, cpu = Path(models.save(described(), tmp_path / "m.onnx", external)), Cpu(tmp_path)
    index = split([source], [X, GIVEN], cpu, tmp_path / "parts")
    assert not index["fault"] and len(index["parts"]) > 1
    (tmp_path / "weights.bin").unlink(missing_ok=True)
    merge(tmp_path / "parts", index, merged := tmp_path / "merged/model.onnx")
    assert said(onnx.load(merged)) == said(described())
    assert_behaves_alike(lambda _, sample: [cpu.open_file(merged)(sample)["y"]])


FAULTS = {
    "loses the model's input 'idle'": lambda graph: graph.input.pop(2),
    "loses the model's output 'hidden'": lambda graph: graph.output.pop(),
    "adds the input 'more'": lambda graph: graph.input.add(name="more"),
    "loses the stored value of the input 'spare'": lambda graph: graph.initializer.pop(),
    "type of the output 'y'": lambda g: setattr(g.output[0].type.tensor_type, "elem_type", 10),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_other_tensors_are_not_papered_over(fault):
    FAULTS[fault]((model := described()).graph)
    with pytest.raises(RouteError, match=fault):
        restore_interface(model, frame_of(described()))


def test_a_build_that_loses_an_input_is_the_routes_fault(tmp_path, monkeypatch):
    def optimize(_self, _source, _options, _optimizers, folder):
        (model := described()).graph.input.pop(0)
        onnx.save(model, folder / "model.onnx")

    backend = Engines(tmp_path, described(), shapes={"x": "4x32"}).backend
    monkeypatch.setattr(OnnxRuntime, "_optimize", optimize)
    (folder := tmp_path / "engine").mkdir()
    with pytest.raises(RouteError, match="loses the model's input 'heat'"):
        backend.build({}, folder)
