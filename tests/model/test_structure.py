import subprocess
import sys

import pytest
from onnx import helper

from routetune.model.structure import structure_digest
from tests import models


@pytest.fixture
def digest(tmp_path):
    def of(model):
        return structure_digest(tmp_path / models.save(model, tmp_path / "m.onnx"), tmp_path)

    return of


def test_names_and_order_do_not_count(digest):
    model = models.cnn()
    nodes = model.graph.node
    nodes.insert(2, nodes.pop(3))
    nodes[0].output[0] = nodes[1].input[0] = nodes[0].name = "renamed"
    assert digest(model) == digest(models.cnn())


def test_only_the_first_job_imports_onnx(digest, tmp_path):
    expected = digest(models.cnn())
    code = """
import pathlib, sys
from routetune.model.structure import structure_digest
print(structure_digest(pathlib.Path("m.onnx"), pathlib.Path()), "onnx" in sys.modules)"""
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert printed.split() == [expected, "False"]


def test_weights_attributes_and_wiring_count(digest):
    changed = [models.cnn() for _ in range(4)]
    changed[1].graph.initializer[0].raw_data = changed[1].graph.initializer[1].raw_data
    changed[2].graph.node[0].attribute[0].ints[0] = 2
    changed[3].graph.node[3].input[0] = "c0"
    assert len({digest(model) for model in changed}) == 4


def test_the_bodies_of_a_branch_count(digest):
    def branching(then, otherwise):
        def body(operator):
            output = helper.make_tensor_value_info("z", models.FLOAT, [1])
            return helper.make_graph([helper.make_node(operator, ["x"], ["z"])], "b", [], [output])

        node = helper.make_node(
            "If", ["c"], ["y"], then_branch=body(then), else_branch=body(otherwise)
        )
        return models.make([node], [("c", 9, []), ("x", models.FLOAT, [1])], [("y", 1, [1])])

    assert digest(branching("Relu", "Neg")) != digest(branching("Neg", "Relu"))
