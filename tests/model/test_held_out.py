"""Which samples a search sees, those that are made for declared shapes, and padding."""

from pathlib import Path

import numpy as np
import pytest

from routetune.config import Settings
from routetune.errors import ConfigError
from routetune.model import tensors
from routetune.model.graph import Port
from routetune.model.listing import listed
from routetune.model.padding import padded_outputs, visible
from routetune.model.prepare import prepare_case
from routetune.model.resizing import resized
from routetune.validation import checked
from tests import models


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in [1]").mkdir()


def case(values, model=None, **config):
    for number, value in enumerate(values):
        np.savez(f"in [1]/{number}.npz", **value if model else {"x": np.full((1, 32), value)})
    path = models.save(model or models.mlp(), Path("m.onnx"))
    return prepare_case(Settings.of(checked({"model": path, "inputs": "in [1]"} | config)), Path())[
        0
    ]


def rows(paths):
    return [tensors.load(Path(path))["x"][:, 0].tolist() for path in paths]


def test_the_search_sees_a_few_from_all_over_and_no_copy_is_held_out():
    made = case([*range(200), *range(200)])
    searched, held = (np.ravel(rows(paths)) for paths in (made.samples, made.held_out))
    assert len(searched) == 32
    assert sorted([*searched, *held]) == list(range(200))
    assert np.ptp(searched) > 150


def test_a_declared_batch_is_made_of_the_samples_and_the_searched_one_holds_none_that_is_held_out():
    made = case(range(16), shapes={"x": {"min": "1x32", "opt": "4x32", "max": "16x32"}})
    *own, usual, largest = rows(made.samples)
    assert (len(usual), len(largest)) == (4, 16)
    assert set(largest) == set(np.ravel(own))
    assert list(range(16)) in rows(made.held_out)
    assert len(set(rows([made.timed])[0])) == 4
    assert not made.made_up


def test_the_one_sample_of_a_declared_shape_is_searched_so_that_none_is_made():
    np.savez("in [1]/wide.npz", x=np.full((4, 32), -1))
    made = case(range(200), shapes={"x": {"min": "1x32", "opt": "1x32", "max": "4x32"}})
    assert [-1] * 4 in rows(made.samples)
    assert not any(map(made.is_made, [*made.samples, *made.held_out]))


def test_the_batches_of_a_mix_hold_no_held_out_row_and_count_none_twice():
    made = case(range(100), shapes={"x": "[1,8]x32"}, mix=[1, 1])
    own = [path for path in made.held_out if not made.is_made(path)]
    assert len(own) == 68
    assert {1, 8} == set(map(len, rows(made.samples))) == set(map(len, rows(made.held_out)))
    assert set(np.ravel(rows(own))).isdisjoint(np.concatenate(rows(made.samples)))


def test_an_undeclared_input_follows_the_dimensions_that_it_shares():
    sample = {"ids": np.array([[1, 2]]), "mask": np.array([[1, 0]])}
    made = case(
        [sample], models.embedding(), shapes={"ids": {"min": "1x1", "opt": "1x2", "max": "3x5"}}
    )
    assert made.profiles["mask"] == made.profiles["ids"]
    assert tensors.load(Path(made.samples[-1]))["ids"].tolist() == [[1, 2, 1, 2, 1]] * 3


def test_lengths_do_not_outgrow_a_sequence_that_is_cut():
    sample = {"x": np.ones((24, 2, 3)), "lengths": np.array([24, 3])}
    (made,) = resized([sample], {"x": [8, 2, 3], "lengths": [2]}, 1)
    assert made["lengths"].tolist() == [8, 3]


def test_folders_and_globs_are_listed_in_the_order_of_their_numbers():
    for name in ("a/10.npy", "a/2.npy", "a/.hidden.npy", "a/notes.txt", "b/x/1.npy", "b/y/2.npy"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()
    assert listed(["a"]) == listed(["a/*.npy"]) == ["a/2.npy", "a/10.npy"]
    assert listed([{"ids": "a", "mask": "b/**/*.npy", "k": [5]}]) == [
        {"ids": "a/2.npy", "mask": "b/x/1.npy", "k": [5]},
        {"ids": "a/10.npy", "mask": "b/y/2.npy", "k": [5]},
    ]
    for entry, message in [
        ("a/*.npz", "No file matches"),
        ("b", "holds no samples"),
        ({"ids": "a", "mask": "b/x"}, "2 for 'ids', 1 for 'mask'"),
    ]:
        with pytest.raises(ConfigError, match=message):
            listed([entry])


@pytest.mark.parametrize(
    ("masks", "dims", "axis"),
    [
        ({"attention_mask": ("b", "t")}, ("b", "t", 8), "1"),
        ({"attention_mask": ("b", "t")}, ("b", "t"), "1"),
        ({"attention_mask": ("b", "t")}, ("b", "Add_dim_1", 8), "1"),
        ({"attention_mask": ("b", "t")}, ("b", 12, "t", 8), "2"),
        ({"attention_mask": (2, 16)}, (2, 16, 8), "1"),
        ({"attention_mask": (2, 16)}, (2, 16), None),  # it may be an embedding of 16
        ({"attention_mask": ("b", "t")}, ("b", 16, 8), None),
        ({"key_padding_mask": ("b", "t")}, ("b", "t", 8), None),  # whose ones are the padding
        ({"encoder_attention_mask": ("b", "e"), "ids": ("b", "d")}, ("b", "d", 8), None),
    ],
)
def test_only_the_tokens_of_an_attention_mask_are_hidden(masks, dims, axis):
    inputs = [Port(name, "int64", shape) for name, shape in masks.items()]
    found = padded_outputs(inputs, [Port("y", "float32", dims)])
    assert found == ({"y": [next(iter(masks)), axis]} if axis else {})


def test_a_mask_of_other_values_hides_nothing():
    padded, outputs = {"y": ["m", "1"]}, {"y": np.ones((1, 3, 2))}
    assert visible(padded, {"m": np.array([[1, 1, 0]])}, outputs)["y"].ravel().tolist() == [1, 1, 0]
    assert not visible(padded, {"m": np.array([[0, 0, -1e4]])}, outputs)
