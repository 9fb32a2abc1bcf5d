"""Engines that were built here, loaded by their own load.py on emulated processors."""

import json
import platform
import runpy
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator
from onnxruntime.quantization import QuantFormat, QuantType, quantize_dynamic, quantize_static

from routetune.model.precision.quantizers import _Reader
from routetune.study.store import Store
from tests import graphs, models
from tests.engines import Engines

_RUN_EACH = """
import runpy, sys
from pathlib import Path
import numpy as np
for folder in Path(sys.argv[1]).glob("*/best"):
    try:
        session = runpy.run_path(str(folder / "load.py"))["load"]()
        outputs = session.run(["y"], dict(np.load(folder.with_name("x.npz"))))
        np.save(folder.with_name(sys.argv[2]), outputs[0])
    except Exception as error:
        folder.with_name(sys.argv[2]).write_text(repr(error))
"""


def signs(*shape):
    """Weights that all quantize to the ends of the range, where sums overflow."""
    return np.sign(models.weight(len(shape), *shape)) / 16


def single(operator, shape, weights, opset=17, **attributes):
    node = helper.make_node(operator, ["x", *weights], ["y"], **attributes)
    ports = [("x", models.FLOAT, shape)], [("y", models.FLOAT, None)]
    return models.make([node], *ports, weights, opset)


def product(opset=17):
    return single("MatMul", [8, 64], {"w": signs(64, 64)}, opset)


def convolution():
    return single("Conv", [1, 32, 8, 8], {"w": signs(32, 32, 3, 3)})


def lstm():
    tables = {"w": signs(1, 128, 64), "r": signs(1, 128, 32)}
    return single("LSTM", [3, 4, 64], tables, hidden_size=32)


def rounded_by_a_fusion():
    """ONNX Runtime makes these two nodes into one that rounds x to 8 bits."""
    table = (signs(64, 64) * 1600).astype(np.int8)
    table[::32] = 0
    nodes = [
        helper.make_node("DequantizeLinear", ["table", "scale"], ["w"], axis=1),
        helper.make_node("MatMul", ["x", "w"], ["y"]),
    ]
    weights = {"table": table, "scale": np.full(64, 1e-3, np.float32)}
    return models.make(nodes, [("x", 1, [8, 64])], [("y", 1, None)], weights, opset=21)


def with_float_weights():
    """ONNX Runtime quantizes those itself, between these pairs."""
    nodes = [
        helper.make_node("QuantizeLinear", ["x", "in", "zero"], ["q"]),
        helper.make_node("DequantizeLinear", ["q", "in", "zero"], ["d"]),
        helper.make_node("Conv", ["d", "w"], ["c"]),
        helper.make_node("QuantizeLinear", ["c", "out", "middle"], ["r"]),
        helper.make_node("DequantizeLinear", ["r", "out", "middle"], ["y"]),
    ]
    weights = {"w": signs(32, 32, 3, 3), "in": np.float32(1 / 255), "out": np.float32(0.02)}
    weights |= {"zero": np.uint8(0), "middle": np.uint8(128)}
    return models.make(nodes, [("x", 1, [1, 32, 8, 8])], [("y", 1, None)], weights, opset=19)


def in_a_branch():
    """Its weights come from outside the branch, and have no zero point."""
    nodes = [
        helper.make_node("DynamicQuantizeLinear", ["x"], ["q", "scale", "zero"]),
        helper.make_node("MatMulInteger", ["q", "w", "zero"], ["sums"]),
        helper.make_node("Cast", ["sums"], ["z"], to=models.FLOAT),
    ]
    body = helper.make_graph(nodes, "body", [], [helper.make_tensor_value_info("z", 1, None)])
    nodes = [
        helper.make_node("ReduceMax", ["x"], ["peak"], keepdims=0),
        helper.make_node("Cast", ["peak"], ["any"], to=onnx.TensorProto.BOOL),
        helper.make_node("If", ["any"], ["y"], then_branch=body, else_branch=body),
    ]
    weights = {"w": (signs(64, 64) * 2000).astype(np.int8)}
    return models.make(nodes, [("x", 1, [8, 64])], [("y", 1, None)], weights)


def static(**options):
    def quantize(source, result, sample):
        quantize_static(source, result, _Reader(iter([sample])), **options)

    return quantize


def dynamic(source, result, _sample):
    quantize_dynamic(source, result)


UNSIGNED, OPERATORS = {"activation_type": QuantType.QUInt8}, {"quant_format": QuantFormat.QOperator}
PAIRED = {"extra_options": {"AddQDQPairToWeight": True}, "per_channel": True}
# The model, how the user has quantized it, and the route.
CASES = {
    "float convolution": (convolution, None, {}),
    "int8 product": (product, None, {"-precision": "int8"}),
    "int8 convolution": (convolution, None, {"-precision": "int8"}),
    "int8 lstm": (lstm, None, {"-precision": "int8"}),
    "int8 knob": (product, None, {"-int8": "on"}),
    "7-bit knob": (product, None, {"-int8": "7bit"}),
    "int8 without optimizers": (product, None, {"-precision": "int8", "-level": "none"}),
    "own dynamic": (product, dynamic, {}),
    "own dynamic convolution": (convolution, dynamic, {}),
    "own signed pairs": (convolution, static(), {}),
    "own pairs on weights": (convolution, static(**PAIRED), {}),
    "own operators": (lambda: product(21), static(**UNSIGNED, **OPERATORS), {}),
    "own signed operators": (convolution, static(**OPERATORS), {}),
    "own pairs around floats": (with_float_weights, None, {}),
    "own branch": (in_a_branch, None, {"-level": "basic"}),
    "own weights": (rounded_by_a_fusion, None, {"-optimizer:QDQSelectorActionTransformer": "off"}),
}


def build(folder, model, route, sample=None):
    inputs = {}
    if sample:
        np.savez(folder / "x.npz", **sample)
        inputs = {"inputs": [str(folder / "x.npz")]}
    backend = Engines(folder, model, threads=1, **inputs).backend.variant(route)
    (engine := folder / "built").mkdir()
    backend.build({k: v for k, v in route.items() if k != "-precision"}, engine)
    shutil.copytree(engine, folder / "best")
    shutil.rmtree(backend.scratch)
    (folder / "m.onnx").unlink()
    return folder / "best"


def load(best):
    return runpy.run_path(str(best / "load.py"))["load"]()


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    """A folder for each case, with its engine and its float model's output."""
    if platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"):
        pytest.skip("other processors are emulated on x86-64, with Debian's qemu-user")
    root = tmp_path_factory.mktemp("tuned")
    for name, (make, quantize, route) in CASES.items():
        (folder := root / name).mkdir()
        model = make()
        shape = [dim.dim_value for dim in model.graph.input[0].type.tensor_type.shape.dim]
        sample = {"x": np.random.default_rng(0).random(shape, np.float32)}
        if make is rounded_by_a_fusion:
            sample["x"][:, ::32] = 100
        np.save(folder / "exact.npy", ReferenceEvaluator(model).run(None, sample)[0])
        if quantize:
            quantize(models.save(model, folder / "float.onnx"), folder / "own.onnx", sample)
            model = onnx.load(folder / "own.onnx")
        build(folder, model, route, sample)
    return root


@pytest.fixture(scope="module", params=["Haswell", "SandyBridge"])
def processor(request, tuned):
    """One process runs all the cases, since an emulated one is slow to start."""
    command = ["qemu-x86_64", "-cpu", request.param, sys.executable, "-I", "-c", _RUN_EACH]
    subprocess.run([*command, tuned, request.param], check=True, capture_output=True)
    return request.param


@pytest.mark.parametrize("name", CASES)
def test_the_outputs_are_the_models(tuned, processor, name):
    failure = tuned / name / processor
    assert not failure.exists(), failure.read_text()
    exact, found = (np.load(tuned / name / f"{stem}.npy") for stem in ("exact", processor))
    limit = 1e-5 if name in ("float convolution", "own branch", "own weights") else 0.02
    assert np.linalg.norm(found - exact) < limit * np.linalg.norm(exact)


def test_weights_of_seven_bits_keep_their_faster_kernels(tuned):
    assert not (tuned / "7-bit knob/best/portable/unsigned.onnx").exists()
    assert (tuned / "int8 knob/best/portable/unsigned.onnx").exists()


def pretend(best, **facts):
    path = best / "tuned_on.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | facts))


def test_where_it_was_tuned_the_measured_file_is_loaded(tmp_path):
    best = build(tmp_path, convolution(), {})
    (best / "portable/model.onnx").unlink()
    assert load(best).get_inputs()


def test_another_version_gets_the_portable_model_with_the_routes_optimizers(tmp_path, caplog):
    nodes = [helper.make_node("Gelu", ["x"], ["y"], domain="com.microsoft")]
    model = models.make(nodes, [("x", 1, [64])], [("y", 1, [64])])
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    caplog.set_level("WARNING")
    sample, outputs = {"x": np.linspace(-3, 3, 64, dtype=np.float32)}, []
    for off in ({}, {"-optimizer:GeluApproximation": "off"}, {"-level": "basic"}):
        (folder := tmp_path / str(len(outputs))).mkdir()
        best = build(folder, model, {"-gelu_approximation": "on"} | off)
        pretend(best, onnxruntime="1.0.0")
        (best / "model.onnx").unlink()
        outputs.append(load(best).run(None, sample)[0])
    exact = graphs.run(model, sample)["y"]
    assert [np.array_equal(output, exact) for output in outputs] == [False, True, True]
    assert "tuned on ONNX Runtime 1.0.0" in caplog.text


def test_it_refuses_with_the_reason_where_the_portable_model_does_not_load(tmp_path):
    best = build(tmp_path, convolution(), {})
    pretend(best, platform="Linux riscv64")
    newer = onnx.load(best / "portable/model.onnx")
    newer.ir_version = 99
    onnx.save(newer, best / "portable/model.onnx")
    with pytest.raises(RuntimeError, match=r"tuned on Linux riscv64.*does not load.*IR version"):
        load(best)


def test_builds_share_one_copy_that_is_not_the_users_and_is_no_part_of_their_size(tmp_path):
    backend = Engines(tmp_path, models.mlp(width=256), shapes={"x": "1x256"}).backend
    store, size = Store(tmp_path / "store/study"), (tmp_path / "m.onnx").stat().st_size
    for name in "ab":
        (folder := tmp_path / name).mkdir()
        backend.build({}, folder)
        assert size < store.add_engine(name, folder, {}, None) < 1.1 * size
    first, second = (store.engine(name) / "portable/model.onnx" for name in "ab")
    assert first.samefile(second) and (tmp_path / "m.onnx").stat().st_nlink == 1
