import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from routetune.model.graph import inputs_of, optional_inputs
from routetune.model.parts.weights import default_values, read

STORED = {"scale": np.float32([2]), "a": np.full(5000, 3, np.float32), "b": np.ones(5000, "f")}


def listing(listed, ir_version=8):
    def port(name):
        shape = STORED.get(name, STORED["a"]).shape
        return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)

    weights = [numpy_helper.from_array(array, name) for name, array in STORED.items()]
    node = helper.make_node("Sum", ["x", *STORED], ["y"])
    graph = helper.make_graph([node], "g", [port(n) for n in ["x", *listed]], [port("y")], weights)
    return helper.make_model(graph, ir_version=ir_version)


@pytest.mark.parametrize(
    ("listed", "ir_version", "optional"),
    [
        ([], 8, []),
        (["scale"], 8, ["scale"]),
        (["b", "a"], 8, ["b", "a"]),
        (["scale", "a", "b"], 8, ["scale"]),
        (["scale", "a", "b"], 3, []),
    ],
)
def test_a_listed_initializer_is_optional_unless_every_weight_is_listed(
    listed, ir_version, optional
):
    model = listing(listed, ir_version)
    assert [port.name for port in optional_inputs(model)] == optional
    assert [port.name for port in inputs_of(model)] == ["x"]


def test_a_default_is_read_from_external_weights(tmp_path):
    onnx.save(listing(["a"]), tmp_path / "m.onnx", save_as_external_data=True)
    values = default_values(read(tmp_path / "m.onnx"))
    assert list(values) == ["a"]
    np.testing.assert_array_equal(values["a"], STORED["a"])
