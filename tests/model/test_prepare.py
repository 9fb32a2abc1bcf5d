from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from routetune.config import Settings
from routetune.errors import ConfigError
from routetune.model import tensors
from routetune.model.prepare import prepare_case
from tests import models


@pytest.fixture
def prepare(tmp_path):
    def case(model, samples=(), **config):
        for number, sample in enumerate(samples):
            np.savez(tmp_path / f"in{number}.npz", **sample)
        inputs = [str(tmp_path / f"in{number}.npz") for number in range(len(samples))]
        path = model if isinstance(model, str) else models.save(model, tmp_path / "m.onnx")
        return prepare_case(Settings(model=path, inputs=inputs, **config), tmp_path)[0]

    return case


def loaded(case):
    return [tensors.load(Path(path)) for path in case.samples]


def test_generated_inputs_are_seeded_and_indices_are_in_range(prepare):
    case = prepare(models.embedding(rows=7), shapes={"ids": "2x50"})
    samples = loaded(case)
    assert {int(value) for sample in samples for value in sample["ids"].flat} == set(range(7))
    assert samples[0]["mask"].shape == (2, 50)  # it shares the names of its dimensions
    assert samples[0]["mask"].all()
    assert not np.array_equal(samples[0]["ids"], samples[1]["ids"])
    assert prepare(models.embedding(rows=7), shapes={"ids": "2x50"}).digest == case.digest


@pytest.mark.parametrize("shape", ["4X32", "4,32", "4, 32", [4, 32], ["4", "32"], "(4, 32)"])
def test_spellings_of_a_shape(prepare, shape):
    expected = prepare(models.mlp(), shapes={"x": "4x32"}).digest
    assert prepare(models.mlp(), shapes={"x": shape}).digest == expected


def test_a_range_is_checked_at_its_ends_and_timed_at_opt(prepare):
    case = prepare(models.mlp(), shapes={"x": {"min": "1x32", "opt": "4x32", "max": "9x32"}})
    assert [len(sample["x"]) for sample in loaded(case)] == [4, 4, 4, 1, 9]
    assert len(tensors.load(Path(case.timed))["x"]) == 4


def test_shapes_and_types_follow_from_real_inputs(prepare):
    case = prepare(models.mlp(), [{"x": np.ones((rows, 32))} for rows in (3, 8, 2)])
    assert case.profiles["x"] == {"min": [2, 32], "opt": [3, 32], "max": [8, 32]}
    assert loaded(case)[0]["x"].dtype == np.float32


def test_an_open_dimension_is_named_with_the_line_to_add(prepare):
    with pytest.raises(ConfigError, match=r"(?s)'batch'.*input 'x'.*shapes: \{x: 1x32\}"):
        prepare(models.mlp())


def test_a_shape_tensor_needs_its_values(prepare):
    with pytest.raises(ConfigError, match=r"values: \{shape: \[...\]\}"):
        prepare(models.reshape())
    sample = loaded(prepare(models.reshape(), values={"shape": ["3", 4]}))[0]
    assert sample["shape"].tolist() == [3, 4]


IDS = np.ones((1, 2), np.int64)


@pytest.mark.parametrize(
    ("samples", "config", "message"),
    [
        ([], {"shapes": {"ids": "1x2x3"}}, "model takes batchxtokens"),
        ([], {"shapes": {"ids": "1x-1"}}, "not a shape"),
        ([], {"shapes": {"ids": "9999999x9999999"}}, "too large"),
        ([], {"shapes": {"ids": {"min": "1x4", "opt": "1x2", "max": "1x8"}}}, "min <= opt"),
        ([{"ids": IDS}], {}, "no array for the input 'mask'"),
        ([{"ids": IDS, "masks": IDS}], {}, "Did you mean 'mask'"),
        ([{"ids": IDS / 2, "mask": IDS}], {}, "do not fit its type, int64"),
        ([{"ids": IDS, "mask": IDS}], {"shapes": {"ids": "1x3"}}, "A sample has 'ids' at 1x2"),
        ([{"ids": IDS.astype(object), "mask": IDS}], {}, "plain arrays"),
    ],
)
def test_refusals(prepare, samples, config, message):
    with pytest.raises(ConfigError, match=message):
        prepare(models.embedding(), samples, **config)


def test_damaged_models_are_refused_by_name(prepare, tmp_path):
    path = Path(models.save(models.cnn(), tmp_path / "cnn.onnx", external=True))
    (tmp_path / "weights.bin").unlink()
    with pytest.raises(ConfigError, match=r"weights\.bin, which is missing"):
        prepare(str(path))
    for content, message in [
        (path.read_bytes()[:100], "cut off"),
        (b"version https://git-lfs.github.com/spec/v1", "Git LFS pointer"),
        (b"", "not an ONNX model"),
    ]:
        path.write_bytes(content)
        with pytest.raises(ConfigError, match=message):
            prepare(str(path))


def test_any_name_and_type_survives_the_disk(tmp_path):
    arrays = {
        "file": np.array(3, np.int64),
        "a/b:0": np.ones((2, 0), ml_dtypes.bfloat16),
        "header": np.array([1, -2], ml_dtypes.int4),
        "e5m2": np.array([1.5], ml_dtypes.float8_e5m2),
        "text": np.array(["é"]),
    }
    tensors.save(tmp_path / "t.npz", arrays)
    for name, array in tensors.load(tmp_path / "t.npz").items():
        assert (array.dtype, array.tolist()) == (arrays[name].dtype, arrays[name].tolist())
