"""Inputs and references in each form give the case that a clean .npz file gives."""

import pickle
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from routetune.config import Settings
from routetune.errors import ConfigError
from routetune.model import tensors
from routetune.model.prepare import prepare_case
from routetune.validation import checked
from tests import models

IDS, MASK = np.array([[3, 1, 6]]), np.array([[1, 1, 0]])
X, Y = np.arange(64, dtype=np.float32).reshape(2, 32), np.ones((2, 3, 4), np.float32)[:1]
LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (odd := tmp_path / 'it\'s "my" {données} 1').mkdir()
    monkeypatch.chdir(odd)
    np.savez("in.npz", ids=IDS, mask=MASK)
    np.savez("out.npz", y=Y)
    for name, array in {"ids": IDS, "mask": MASK, "x": X, "y": Y}.items():
        np.save(f"{name}.npy", array)
        array.tofile(f"{name}.bin")
        onnx.save_tensor(numpy_helper.from_array(array), f"{name}.pb")
    return odd


def case(model=None, **config):
    path = models.save(model or models.embedding(), Path("m é.onnx").absolute())
    return prepare_case(Settings.of(checked({"model": path} | config)), Path())[0]


def first(paths):
    return tensors.load(Path(paths[0]))


def write_test_data(folder, **arrays):
    """Each file's array, and the name in it."""
    Path(folder).mkdir(parents=True)
    for stem, (array, name) in arrays.items():
        onnx.save_tensor(numpy_helper.from_array(array, name), f"{folder}/{stem}.pb")


@pytest.mark.parametrize("suffix", ["npy", "bin", "pb"])
def test_a_file_for_each_array(folder, suffix):
    clean = case(inputs="in.npz", references="out.npz", shapes={"ids": "1x3"})
    inputs = {name: str(folder / f"{name}.{suffix}") for name in ("mask", "ids")}
    other = case(inputs=inputs, references=f"y.{suffix}", shapes={"ids": "1x3"})
    assert other.digest == clean.digest
    assert {*inputs.values(), f"y.{suffix}"} < set(other.sources)


def test_a_lone_file_is_for_the_one_input_that_values_leaves():
    clean = case(inputs="in.npz").digest
    assert case(inputs="ids.npy", values={"mask": MASK.tolist()}).digest == clean
    assert case(inputs=[{"ids": [["3", "1", "6"]], "mask": "in.npz"}]).digest == clean


def test_a_renamed_file_is_not_taken_for_raw_values():
    Path("x.npy").rename("x.dat")
    assert np.array_equal(first(case(models.mlp(), inputs="x.dat").samples)["x"], X)
    Path("in.npz").rename("in.dat")
    assert np.array_equal(first(case(inputs="in.dat").samples)["ids"], IDS)


def test_byte_order_and_layout_play_no_part():
    np.save("odd.npy", np.asfortranarray(X.astype(">f8")))
    assert case(models.mlp(), inputs="odd.npy").digest == case(models.mlp(), inputs="x.npy").digest


def test_test_data_goes_by_name_or_else_by_number():
    clean = case(inputs=["in.npz"] * 2, references=["out.npz"] * 2).digest
    answer = {"output_0": (Y, "")}
    write_test_data("t/test_data_set_0", input_0=(MASK, "mask"), input_1=(IDS, "ids"), **answer)
    write_test_data("t/test_data_set_1", input_0=(IDS, ""), input_1=(MASK, "old"), **answer)
    whole = case(inputs="t", references="t")
    assert whole.digest == clean
    assert {"t/test_data_set_1/input_1.pb"} < set(whole.sources)
    assert case(inputs="t", references=["t/test_data_set_0/", "y.pb"]).digest == clean


def test_a_raw_file_takes_the_shape_of_the_mix_that_has_its_size():
    X[:1].tofile("one.bin")
    mix = case(models.mlp(), inputs=["x.bin", "one.bin"], shapes={"x": "[1,2]x32"}, mix=[1, 1])
    assert [len(tensors.load(Path(path))["x"]) for path in mix.samples] == [1, 2]


def identity(element, dims=(2,)):
    node = helper.make_node("Identity", ["x"], ["y"])
    return models.make([node], [("x", element, dims)], [("y", element, dims)])


def test_bfloat16_that_numpy_saved_as_bytes():
    np.save("b.npy", np.array([1.5, -2], ml_dtypes.bfloat16))
    made = case(identity(TensorProto.BFLOAT16), inputs="b.npy", references="b.npy")
    assert first(made.samples)["x"].tolist() == first(made.references)["y"].tolist() == [1.5, -2]


@pytest.mark.parametrize(
    ("element", "given", "meant"),
    [
        (TensorProto.BOOL, ["true", "Off"], [True, False]),
        (TensorProto.DOUBLE, ["1e-3", 2], [0.001, 2]),
        (TensorProto.INT64, [str(2**62 + 1), "-1"], [2**62 + 1, -1]),
        (TensorProto.STRING, ["on", "é"], ["on", "é"]),
    ],
)
def test_values_as_yaml_and_the_command_line_give_them(element, given, meant):
    assert first(case(identity(element), values={"x": given}).samples)["x"].tolist() == meant


def test_an_unquoted_on_is_not_taken_for_the_text_true():
    with pytest.raises(ConfigError, match="in quotes"):
        case(identity(TensorProto.STRING), values={"x": [True, "a"]})


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"inputs": "ids.npy"}, r"ids.npy does not say which input .* \{ids: FILE, mask: FILE\}"),
        ({"inputs": {"idz": "ids.npy"}}, "Did you mean 'ids'"),
        ({"inputs": {"ids": "out.npz"}}, "out.npz has no array named 'ids'"),
        ({"inputs": {"ids": "gone.npy"}}, "Cannot read gone.npy"),
        ({"inputs": {"ids": [[1], [2, 3]]}}, "'ids' do not fit"),
        ({"inputs": {"ids": "ids.bin"}}, "leaves that of 'ids' open. Add it under `shapes:`"),
        (
            {"inputs": {"ids": "ids.bin"}, "shapes": {"ids": "1x6"}},
            "ids.bin has 24 bytes, but 'ids' as int64 at 1x6 takes 48",
        ),
        ({"inputs": "in.npz", "references": "x.bin"}, "256 bytes, but 'y' as float32 at 1x3x4"),
        ({"inputs": "in.npz", "references": {"y": None}}, "a value is empty"),
        ({"shapes": {"ids": "0x999999999999"}}, "too large"),
        ({"shapes": {"ids": [1] * 65}}, "not a shape"),
        ({"inputs": ".."}, "holds no samples"),
        ({"inputs": "in.npz", "references": ["out.npz"] * 2}, "but inputs has 1"),
    ],
)
def test_refusals(config, message):
    with pytest.raises(ConfigError, match=message):
        case(**config)


@pytest.mark.parametrize("name", ["x.npy", "x.pb", "x.bin", "in.npz"])
def test_a_damaged_file_is_refused_by_name(name):
    whole = Path(name).read_bytes()
    for content, message in [(whole[:-9], ""), (b"", ""), (LFS, "is only a Git LFS pointer")]:
        Path(name).write_bytes(content)
        with pytest.raises(ConfigError, match=f"{name} {message}"):
            case(models.mlp(), inputs=name, shapes={"x": "2x32"})


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


@pytest.mark.parametrize("name", ["o.npy", "o.npz", "p.npy", "p.npz", "p.pb", "p.bin", "p.pkl"])
def test_nothing_is_unpickled(name):
    np.save("o.npy", np.array([Trap()]))
    np.savez("o.npz", x=np.array([Trap()]))
    if name.startswith("p"):
        Path(name).write_bytes(pickle.dumps(Trap()))
    with pytest.raises(ConfigError, match=name):
        case(models.mlp(), inputs=name, shapes={"x": "2x32"})
    assert not Path("unpickled").exists()
