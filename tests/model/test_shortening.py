import numpy as np
from onnx import helper

from routetune.backends.base import Order
from routetune.backends.onnxruntime.backend import OnnxRuntime
from routetune.config import Settings
from routetune.model.shortening import shortened
from tests import models
from tests.workflow.test_onnx_models import QUICK


def sample(tokens, width=8):
    ids = np.array([[*range(1, tokens + 1), *[0] * (width - tokens)]])
    return {"ids": ids, "attention_mask": np.sign(ids), "other": np.arange(3)}


def test_the_first_tokens_and_the_closing_one_are_kept():
    three, four = shortened([sample(5)])
    assert three["ids"].tolist() == [[1, 2, 5, 0, 0, 0, 0, 0]]
    assert four["attention_mask"].tolist() == [[1, 1, 1, 1, 0, 0, 0, 0]]
    assert four["other"].tolist() == [0, 1, 2]


def test_nothing_is_made_without_padding_at_the_end():
    padded_in_front = {name: array[..., ::-1] for name, array in sample(5).items()}
    assert not shortened([sample(8), padded_in_front, {"ids": sample(5)["ids"]}])


def test_lower_precision_is_checked_on_them_unless_told_otherwise(tmp_path):
    nodes = [
        helper.make_node("Cast", ["mask"], ["x"], to=models.FLOAT),
        helper.make_node("MatMul", ["x", "w"], ["y"]),
    ]
    ports = [("mask", models.INT64, [1, 16])], [("y", models.FLOAT, [1, 16])]
    model = models.save(
        models.make(nodes, *ports, {"w": models.weight(0, 16, 16)}), tmp_path / "m.onnx"
    )
    np.savez(tmp_path / "x.npz", mask=sample(12, 16)["attention_mask"])
    deviations = []
    for shorten in (False, True):
        (engine := tmp_path / str(shorten) / "engine").mkdir(parents=True)
        config = {"model": model, "inputs": [str(tmp_path / "x.npz")], "timing": QUICK}
        settings = Settings.of(config | {"accuracy": {"shorten": shorten}})
        backend = OnnxRuntime(
            settings, engine.parent, OnnxRuntime(settings, engine.parent).prepare()
        )
        backend.set_up(engine.parent)
        order = Order({"-precision": "int8"}, "", engine, None, lambda _: None)
        deviations.append(backend.trial(order, engine.parent).accuracy["spread"]["y"]["cos"][1])
    assert deviations[0] == 0 < deviations[1]
