import resource
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from onnx import helper

from routetune.errors import ConfigError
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


def two_inputs():
    inputs = [("a", models.FLOAT, ["n"]), ("b", models.FLOAT, ["m"])]
    node = helper.make_node("Concat", ["a", "b"], ["y"], axis=0)
    return models.make([node], inputs, [("y", models.FLOAT, None)])


def test_inputs_that_fit_only_one_at_a_time_are_refused(monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=2**25))
    model, shapes = two_inputs(), {"a": [800_000], "b": [900_000]}
    assert sample_set(model, inputs_of(model), shapes | {"a": [1]}, [], {}, fit=False).samples
    with pytest.raises(ConfigError, match=r"'b' at 900000 is too large.*need 0\.04 GiB"):
        sample_set(model, inputs_of(model), shapes, [], {}, fit=False)


def test_a_limit_on_the_address_space_counts():
    model, before = two_inputs(), resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**27, before[1]))
    try:
        with pytest.raises(ConfigError, match="'a' at 20000000 is too large"):
            sample_set(model, inputs_of(model), {"a": [20_000_000], "b": [1]}, [], {}, fit=False)
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)
