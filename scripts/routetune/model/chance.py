"""Finds a model's random operators, and seeds them."""

import numpy as np
import onnx
from onnx import helper

from routetune.model.graph import nodes_of

_DRAWS = (
    *("Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform"),
    "RandomUniformLike",
)


def random_nodes(model: onnx.ModelProto) -> list[onnx.NodeProto]:
    """A Dropout draws only in training mode, which its third input sets."""
    return [
        node
        for node in nodes_of(model)
        if node.op_type in _DRAWS or (node.op_type == "Dropout" and any(node.input[2:]))
    ]


def seed(model: onnx.ModelProto, number: int) -> None:
    """Gives each operator a seed of its own, which a float32 attribute holds exactly."""
    random = np.random.default_rng(number)
    for node in random_nodes(model):
        for attribute in [one for one in node.attribute if one.name == "seed"]:
            node.attribute.remove(attribute)
        value = int(random.integers(1, 2**24))
        typed = value if node.op_type == "Dropout" else float(value)
        node.attribute.append(helper.make_attribute("seed", typed))
