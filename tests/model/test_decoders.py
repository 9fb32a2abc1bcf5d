import numpy as np
import pytest
from onnx import helper

from routetune.errors import ConfigError
from routetune.model.graph import Port
from routetune.model.shapes import resolve
from tests import graphs, models
from tests.backends.tensorrt.studies import Study

PAST, TABLE = "past_key_values.0.key", models.weight(0, 9, 4)
PORTS = [
    Port("ids", "int64", ("batch", "tokens")),
    Port("mask", "int64", ("batch", "past + tokens")),
    *(Port(f"key{n}", "float32", ("batch", 12, "past", 64)) for n in range(4)),
]


def test_a_dimensions_name_sets_it_in_every_input():
    sizes = {"batch": 2, "tokens": "1", "past": {"min": 0, "opt": 16, "max": 99}}
    profiles = resolve(PORTS, sizes | {"key3": "2x12x5x64"}, [])
    assert profiles["mask"] == {"min": [2, 1], "opt": [2, 17], "max": [2, 100]}
    assert [profiles[f"key{n}"]["opt"][2] for n in range(4)] == [16, 16, 16, 5]


def test_the_samples_give_the_dimensions_that_are_not_named():
    samples = [{"ids": np.zeros((1, tokens))} for tokens in (5, 3)]
    profiles = resolve(PORTS[:1], {"batch": {"min": 1, "opt": 1, "max": 8}}, samples)
    assert profiles["ids"] == {"min": [1, 3], "opt": [1, 5], "max": [8, 5]}


@pytest.mark.parametrize(
    "given, words",
    [
        ({}, 'shapes: {"batch": 1, "tokens": 1, "past": 1}'),
        ({"batch": 1, "tokens": 1}, "give past too"),
        ({"batsh": 1}, "Did you mean 'batch'"),
        ({"batch": "1x2"}, "takes one size"),
    ],
)
def test_a_fault_in_named_dimensions_is_explained(given, words):
    with pytest.raises(ConfigError, match=words):
        resolve(PORTS, given, [])


def decoder(tokens):
    """Its cache holds the embeddings, each plus its position."""
    nodes = [
        helper.make_node("Gather", ["table", "input_ids"], ["rows"]),
        helper.make_node("Gather", ["table", "position_ids"], ["places"]),
        helper.make_node("Add", ["rows", "places"], ["new"]),
        helper.make_node("Concat", [PAST, "new"], ["present.0.key"], axis=1),
        helper.make_node("ReduceSum", ["attention_mask"], ["seen"]),
    ]
    inputs = [(name, models.INT64, ["n", tokens]) for name in ("input_ids", "position_ids")]
    inputs += [("attention_mask", models.INT64, ["n", "all"]), (PAST, models.FLOAT, ["n", "p", 4])]
    outputs = [("present.0.key", models.FLOAT, ["n", "all", 4]), ("seen", models.INT64, [1, 1])]
    return models.make(nodes, inputs, outputs, {"table": TABLE})


@pytest.mark.parametrize("tokens", [1, "tokens"])
def test_a_cache_is_made_from_the_tokens_before_the_last_real_one(tmp_path, tokens):
    given = {"input_ids": np.array([[3, 1, 4, 8, 0]]), "attention_mask": np.array([[1] * 4 + [0]])}
    (sample,) = Study(tmp_path, decoder(tokens), [given], backend="onnxruntime").samples
    assert (sample["input_ids"].tolist(), sample["position_ids"].tolist()) == ([[8]], [[3]])
    outputs = graphs.run(decoder(tokens), sample)
    np.testing.assert_array_equal(outputs["present.0.key"][0], TABLE[[3, 1, 4, 8]] + TABLE[:4])
    assert outputs["seen"] == 4


@pytest.mark.parametrize("ids, words", [([[3]], "two tokens or more"), ([[99, 1]], "No key-value")])
def test_tokens_that_give_no_cache_are_refused(tmp_path, ids, words):
    with pytest.raises(ConfigError, match=words):
        Study(tmp_path, decoder(1), [{"input_ids": np.array(ids)}], backend="onnxruntime")
