"""Small ONNX models for tests."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

FLOAT, INT64 = TensorProto.FLOAT, TensorProto.INT64


def make(nodes, inputs, outputs, weights=None, opset=17):
    """Inputs and outputs are (name, element type, dims)."""
    graph = helper.make_graph(
        nodes,
        "test",
        [helper.make_tensor_value_info(*port) for port in inputs],
        [helper.make_tensor_value_info(*port) for port in outputs],
        [numpy_helper.from_array(array, name) for name, array in (weights or {}).items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)


def save(model, path, external=False):
    """ONNX Runtime cannot read a shape from an external file, so the smallest tensors stay in."""
    onnx.save(
        model, path, save_as_external_data=external, location="weights.bin", size_threshold=64
    )
    return str(path)


def weight(seed, *shape):
    return (np.random.default_rng(seed).normal(size=shape) / np.sqrt(shape[0])).astype(np.float32)


def mlp(seed=0, width=32, layers=2):
    """x[batch, width] -> y[batch, width]"""
    nodes, weights, last = [], {}, "x"
    for layer in range(layers):
        weights[f"w{layer}"] = weight(100 * seed + layer, width, width)
        weights[f"b{layer}"] = weight(100 * seed + layer + 50, width)
        out = "y" if layer == layers - 1 else f"h{layer}"
        nodes += [
            helper.make_node("MatMul", [last, f"w{layer}"], [f"m{layer}"]),
            helper.make_node("Add", [f"m{layer}", f"b{layer}"], [f"a{layer}"]),
            helper.make_node("Relu", [f"a{layer}"], [out]),
        ]
        last = out
    dims = ["batch", width]
    return make(nodes, [("x", FLOAT, dims)], [("y", FLOAT, dims)], weights)


def cnn():
    """Two branches of convolutions, static."""
    conv = {"pads": [1, 1, 1, 1]}
    nodes = [
        helper.make_node("Conv", ["x", "w0"], ["c0"], **conv),
        helper.make_node("Relu", ["c0"], ["r0"]),
        helper.make_node("Conv", ["r0", "w1"], ["c1"], **conv),
        helper.make_node("Conv", ["r0", "w2"], ["c2"], **conv),
        helper.make_node("Add", ["c1", "c2"], ["y"]),
    ]
    weights = {f"w{n}": weight(n, 16, 16, 3, 3) / 4 for n in range(3)}
    dims = [1, 16, 8, 8]
    return make(nodes, [("x", FLOAT, dims)], [("y", FLOAT, dims)], weights)


def embedding(rows=7):
    """ids[batch, tokens] index a table of few rows, after a reshape."""
    nodes = [
        helper.make_node("Identity", ["ids"], ["same"]),
        helper.make_node("Gather", ["table", "same"], ["rows"]),
        helper.make_node("Cast", ["mask"], ["kept"], to=FLOAT),
        helper.make_node("Unsqueeze", ["kept", "last"], ["wide"]),
        helper.make_node("Mul", ["rows", "wide"], ["y"]),
    ]
    dims = ["batch", "tokens"]
    weights = {"table": weight(0, rows, 4), "last": np.array([2])}
    inputs = [("ids", INT64, dims), ("mask", INT64, dims)]
    return make(nodes, inputs, [("y", FLOAT, [*dims, 4])], weights)


def reshape():
    """`shape` is a shape tensor."""
    nodes = [helper.make_node("Reshape", ["x", "shape"], ["y"])]
    return make(nodes, [("x", FLOAT, [12]), ("shape", INT64, [2])], [("y", FLOAT, ["a", "b"])])


def nonzero():
    """The output's shape depends on the data."""
    nodes = [helper.make_node("Relu", ["x"], ["r"]), helper.make_node("NonZero", ["r"], ["y"])]
    return make(nodes, [("x", FLOAT, [16])], [("y", INT64, [1, "found"])])
