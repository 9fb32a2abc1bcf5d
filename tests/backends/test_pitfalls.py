"""What users of other tools trip over, where no other test has it."""

import os
import runpy
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

from routetune.backends.onnxruntime.backend import OnnxRuntime
from routetune.backends.tensorrt.backend import TensorRT
from routetune.config import Settings
from routetune.errors import ConfigError, RouteError
from routetune.measure.sampling import summarize
from tests import models
from tests.engines import Engines

FLOAT, INT64 = models.FLOAT, models.INT64


def summed(*names):
    ports = [(name, FLOAT, ["?", "?"]) for name in names]
    return models.make([helper.make_node("Sum", names, ["y"])], ports, [("y", FLOAT, None)])


def custom():
    node = helper.make_node("Mine", ["x"], ["y"], domain="my.ops")
    model = models.make([node], [("x", FLOAT, [2])], [("y", FLOAT, [2])])
    model.opset_import.append(helper.make_opsetid("my.ops", 1))
    return model


def test_a_shape_under_a_wrong_name_is_not_passed_over(tmp_path):
    with pytest.raises(ConfigError, match=r"no input 'input'\. Did you mean 'input\.1'"):
        Engines(tmp_path, summed("input.1"), shapes={"input": "2x3"})


def test_five_dynamic_inputs_with_shapes_in_brackets(tmp_path):
    shapes = dict(zip("abcde", ["[2x3]", "[2,3]", "(2, 3)", [2, 3], "2,3"], strict=True))
    profiles = Engines(tmp_path, summed(*shapes), shapes=shapes).backend.case.profiles
    assert [profile["opt"] for profile in profiles.values()] == [[2, 3]] * 5


def test_a_static_model_takes_its_own_shape_and_no_other(tmp_path):
    own = Engines(tmp_path, models.cnn(), shapes={"x": "1x16x8x8"}).workload.identity
    assert own == Engines(tmp_path, models.cnn()).workload.identity
    with pytest.raises(ConfigError, match=r"takes 1x16x8x8\. .* export it with that axis dynamic"):
        Engines(tmp_path, models.cnn(), shapes={"x": "4x16x8x8"})


def test_every_level_of_optimization_runs_the_shape_that_was_asked_for(tmp_path):
    engines = Engines(tmp_path, models.mlp(), shapes={"x": "5x32"})
    assert engines.backend.case.profiles["x"]["opt"] == [5, 32]
    assert engines.breaches({"-level": "none"}, {"-level": "basic"}) == [None] * 3


def test_a_name_with_colons_works_and_is_quoted_in_the_line_to_add(tmp_path):
    name = "onnx::Conv_1"
    with pytest.raises(ConfigError, match=r'shapes: \{"onnx::Conv_1": 1x1\}'):
        Engines(tmp_path, summed(name))
    np.ones((2, 3), np.float32).tofile(raw := tmp_path / "a:b.raw")
    engines = Engines(tmp_path, summed(name), shapes={name: "2x3"}, inputs={name: str(raw)})
    assert engines.breaches() == [None]


@pytest.mark.parametrize("kind", [OnnxRuntime, TensorRT])
def test_an_index_beyond_its_table_is_refused_though_a_gpu_would_take_it(tmp_path, kind):
    inputs = [{"ids": [[0, 6]]}, {"ids": [[0, 7]]}]
    with pytest.raises(ConfigError, match=r"does not run on sample 1.*`inputs:`.*idx=7"):
        Engines(tmp_path, models.embedding(7), kind, inputs=inputs, values={"mask": [[1, 1]]})


def test_made_up_values_that_set_the_work_are_named(tmp_path):
    assert "'x' are made up, but decide" in Engines(tmp_path, models.nonzero()).notes
    assert not Engines(tmp_path, models.nonzero(), values={"x": [1] * 16}).notes
    assert not Engines(tmp_path, models.embedding(), shapes={"ids": "1x3"}).notes


def test_a_model_of_over_2_gb_is_prepared(tmp_path):
    model, rows = models.embedding(), 2**27 + 1
    table = model.graph.initializer[0]
    table.dims[0] = rows
    onnx.external_data_helper.set_external_data(table, "large.bin", 0, 16 * rows)
    table.ClearField("raw_data")
    (path := tmp_path / "large.onnx").write_bytes(model.SerializeToString())
    with (tmp_path / "large.bin").open("wb") as weights:
        weights.truncate(16 * rows)  # a hole, which takes no room
    workload = OnnxRuntime(Settings(model=str(path), shapes={"ids": "1x3"}), tmp_path).prepare()
    assert workload.files == [str(path), str(tmp_path / "large.bin")]
    assert workload.layout["parts"]


def test_damaged_weights_are_refused_by_name(tmp_path):
    path = models.save(models.cnn(), tmp_path / "cnn.onnx", external=True)
    os.truncate(tmp_path / "weights.bin", 20_000)
    with pytest.raises(ConfigError, match=r"weights\.bin is cut off: it has 20,000 bytes.*'w2'"):
        Engines(tmp_path, path)
    (tmp_path / "weights.bin").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(ConfigError, match=r"weights\.bin is only a Git LFS pointer"):
        Engines(tmp_path, path)


def test_a_model_that_is_cut_off_at_any_byte_is_refused_by_name(tmp_path):
    whole, path = models.nonzero().SerializeToString(), tmp_path / "cut.onnx"
    for size in range(len(whole)):
        path.write_bytes(whole[:size])
        with pytest.raises(ConfigError, match=r"cut\.onnx is (cut off|not an ONNX model)"):
            OnnxRuntime(Settings(model=str(path)), tmp_path).prepare()


def test_a_small_input_that_grows_beyond_memory_is_refused_by_name(tmp_path):
    """2**48 bytes are more than a process can address, however the kernel overcommits."""
    ports = [(name, FLOAT, ["?"] * 2) for name in "ab"]
    model = models.make([helper.make_node("Mul", ["a", "b"], ["y"])], ports, [("y", FLOAT, None)])
    with pytest.raises(ConfigError, match=r"'a' at \[8388608, 1\].*too large for this machine"):
        Engines(tmp_path, model, shapes={"a": [2**23, 1], "b": [1, 2**23]})


def test_a_few_very_slow_samples_move_the_tail_and_not_the_median():
    summary = summarize([2.0] * 97 + [70.0] * 3)
    assert (summary["median_ms"], summary["p99_ms"]) == (2, 70)


def test_a_model_with_no_reference_is_said_to_have_none(tmp_path):
    engines = Engines(tmp_path, custom(), kind=TensorRT)
    assert engines.setup.against_default
    assert "Give `references:`" in engines.notes
    answered = Engines(tmp_path, custom(), TensorRT, inputs={"x": [1, 2]}, references={"y": [3, 4]})
    assert not answered.setup.against_default


def test_an_unknown_operator_points_to_plugins(tmp_path):
    with pytest.raises(RouteError, match=r"my\.ops:Mine.*under `plugins:`"):
        Engines(tmp_path, custom()).accuracy()
    (library := tmp_path / "libmine.so").write_text("no library")
    with pytest.raises(ConfigError, match=r"plugins: .*libmine\.so does not load"):
        Engines(tmp_path, custom(), plugins=str(library))


REGISTERS = """
#include <stdio.h>
void *RegisterCustomOps(void *options, const void *api) {
    FILE *calls = fopen("calls", "a");
    fputc('.', calls);
    fclose(calls);
    return NULL;
}
"""


def test_a_library_of_operators_serves_the_reference_and_the_engine(tmp_path, plugin, monkeypatch):
    monkeypatch.chdir(tmp_path)
    engines = Engines(tmp_path, models.cnn(), plugins=(library := plugin(REGISTERS)))
    assert Path("calls").read_text() == ".."  # to count multiplications, and for the reference
    (folder := tmp_path / "engine").mkdir()
    engines.backend.build({}, folder)
    Path(library).unlink()
    runpy.run_path(str(folder / "load.py"))["load"]()
    assert Path("calls").read_text() == "....."  # to build, to find idle optimizers, and to load
