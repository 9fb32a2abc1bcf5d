import numpy as np
from onnx import helper

from routetune.model.graph import inputs_of
from routetune.model.sample_sets import sample_set
from tests import models


def test_samples_are_stacked_into_batches_that_share_no_row():
    inputs = [("a", models.FLOAT, ["batch", "n"]), ("b", models.FLOAT, ["batch", "m"])]
    node = helper.make_node("Concat", ["a", "b"], ["y"], axis=1)
    model = models.make([node], inputs, [("y", models.FLOAT, None)])
    real = [{"a": np.full((1, 4), row), "b": np.full((1, 3), row)} for row in range(16)]
    samples = sample_set(model, inputs_of(model), {"a": "32x4"}, real, {}, fit=True).samples
    assert {(sample["a"].shape, sample["b"].shape) for sample in samples} == {((32, 4), (32, 3))}
    assert all(np.array_equal(sample["a"][:, 0], sample["b"][:, 0]) for sample in samples)
    assert sorted(row for sample in samples for row in np.unique(sample["a"])) == list(range(16))
