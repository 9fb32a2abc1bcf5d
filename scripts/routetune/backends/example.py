"""The tiny model with which `routetune doctor` tries a back end."""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

_WIDTH = 16


def write_model(folder: Path) -> str:
    """One dense layer, in an opset that every runtime has."""
    weights = np.linspace(-1, 2, _WIDTH**2, dtype=np.float32).reshape(_WIDTH, _WIDTH)
    x, y = (helper.make_tensor_value_info(n, TensorProto.FLOAT, [1, _WIDTH]) for n in "xy")
    nodes = [helper.make_node("MatMul", ["x", "w"], ["y"])]
    graph = helper.make_graph(nodes, "tiny", [x], [y], [numpy_helper.from_array(weights, "w")])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.save(model, path := str(folder / "tiny.onnx"))
    return path
