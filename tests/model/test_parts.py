import json
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import pytest
from huggingface_hub import hf_hub_download
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import helper, numpy_helper

from routetune.errors import ConfigError
from routetune.model.parts.cuts import cut
from routetune.model.parts.flow import Flow
from routetune.model.parts.folder import edited, merge, read_index, split
from routetune.model.parts.running import Cpu
from routetune.model.source import read_model
from tests import graphs, models
from tests.project import ROOT


def written(model, folder, samples, external=False):
    path = model if isinstance(model, str) else models.save(model, folder / "m.onnx", external)
    return split(read_model(path)[1], samples, Cpu(folder), folder / "parts"), path


def merged(folder):
    merge(folder / "parts", read_index(folder / "parts"), folder / "merged" / "model.onnx")
    return folder / "merged" / "model.onnx"


def assert_round_trip(model, folder, samples, external=False):
    """Each part is valid and runs on its captured inputs; chained or merged, they are the model."""
    index, path = written(model, folder, samples, external)
    assert index["fault"] is None
    whole = merged(folder)
    for number, sample in enumerate(samples):
        expected, values = graphs.run(path, sample), dict(sample)
        for row in index["parts"]:
            onnx.checker.check_model(part := folder / "parts" / row["file"])
            captured = dict(np.load(folder / "parts" / row["samples"][number]))
            np.testing.assert_equal(captured, {name: values[name] for name in row["inputs"]})
            values |= graphs.run(part, captured)
        np.testing.assert_equal({name: values[name] for name in expected}, expected)
        np.testing.assert_equal(graphs.run(whole, sample), expected)
    onnx.checker.check_model(whole)
    return index


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(graphs.BLOCKS), max_size=8), st.booleans(), st.randoms())
def test_generated_graphs_survive_a_split_and_a_merge(blocks, external, random):
    model = graphs.Graph().model(blocks)
    if random.random() < 0.3:  # ONNX Runtime takes nodes in any order, so such files exist
        model.graph.node.sort(key=lambda _: random.random())
    with TemporaryDirectory() as folder:
        assert_round_trip(model, Path(folder), graphs.samples(2), external)


def test_a_real_transformer_splits_into_its_layers(tmp_path):
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    sample = dict(np.load(ROOT / "config/samples/tokenized/0.npz"))
    index = assert_round_trip(path, tmp_path, [sample])
    rows = [(row["tunable"], row["same_as"], len(row["operators"])) for row in index["parts"]]
    assert rows == [(False, 0, 0), *[(True, 1, 6)] * 6]
    marks = [port.doc_string for port in onnx.load(tmp_path / "parts/2.onnx").graph.input]
    assert marks == ["boundary: from part 1", "boundary: from part 0"]


@pytest.mark.parametrize("name", ["resnet50", "inception_v1", "squeezenet"])
def test_the_cnns_that_come_with_onnx(tmp_path, name):
    path = Path(onnx.__file__).parent / f"backend/test/data/light/light_{name}.onnx"
    if not path.exists():
        pytest.skip("this release of onnx has no test data")
    port = Flow(onnx.load(path)).in_order().graph.input[0]
    sample = {port.name: np.random.default_rng(0).random((1, 3, 224, 224), np.float32)}
    assert len(assert_round_trip(str(path), tmp_path, [sample])["parts"]) > 4


@pytest.mark.parametrize("block", ["residual", "masked", "reshaped"])
def test_repeats_are_recognised_whatever_their_weights(block):
    one, other = (cut(Flow(graphs.Graph(seed).model(["gemm", *[block] * 4]))) for seed in (0, 1))
    assert [part.signature for part in one] == [part.signature for part in other]
    assert len(one) >= 5 and one[0].signature != one[1].signature == one[3].signature


def test_shared_weights_are_merged_into_one_copy(tmp_path):
    model = graphs.Graph().model(["gemm", "dense", "tied", "gemm"])
    written(model, tmp_path, graphs.samples(), external=True)
    used = Flow(model).in_order().graph.initializer
    assert len(onnx.load(merged(tmp_path)).graph.initializer) == len(used)


@pytest.mark.parametrize("external", [False, True])
def test_editing_a_shared_weight_changes_only_that_part(tmp_path, external):
    index, _ = written(graphs.Graph().model(["tied"] * 3), tmp_path, graphs.samples(), external)
    part = onnx.load(path := tmp_path / "parts/1.onnx")
    table = part.graph.initializer[0]
    table.CopyFrom(numpy_helper.from_array(2 * numpy_helper.to_array(table), table.name))
    models.save(part, path, external)
    assert edited(tmp_path / "parts", index) == ["1.onnx"]
    sample = graphs.samples()[0]
    before = graphs.run(tmp_path / "m.onnx", sample)["y"]
    np.testing.assert_allclose(graphs.run(merged(tmp_path), sample)["y"], 2 * before, rtol=1e-6)


def test_outputs_that_are_inputs_or_constants(tmp_path):
    model = graphs.Graph().model(["dense", "dense"])
    model.graph.output.append(model.graph.input[0])
    model.graph.output.append(helper.make_tensor_value_info("t2", models.FLOAT, [graphs.WIDTH]))
    assert_round_trip(model, tmp_path, graphs.samples(1))


def rename_output(part):
    part.graph.output[0].name = part.graph.node[-1].output[0] = "other"


def change_opset(part):
    part.opset_import[0].version = 18


def change_type(part):
    part.graph.input[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT16


def drop_node(part):
    del part.graph.node[0]


@pytest.mark.parametrize(
    "edit, message",
    [
        (rename_output, r"No part makes 't\d+', which is needed by .*2.onnx"),
        (change_opset, "1.onnx uses version 18 of the operator set"),
        (change_type, "is FLOAT in .*0.onnx, but FLOAT16 in .*1.onnx"),
        (drop_node, "1.onnx reads .* neither makes nor takes"),
    ],
)
def test_parts_that_no_longer_fit_are_refused_by_name(tmp_path, edit, message):
    written(graphs.Graph().model(["dense"] * 3), tmp_path, graphs.samples(1))
    edit(part := onnx.load(tmp_path / "parts/1.onnx"))
    onnx.save(part, tmp_path / "parts/1.onnx")
    with pytest.raises(ConfigError, match=message):
        merged(tmp_path)


def test_a_model_that_the_cpu_cannot_run_is_split_all_the_same(tmp_path):
    model = graphs.Graph().model(["dense"] * 3)
    model.graph.node[-2].op_type, model.graph.node[-2].domain = "Mine", "mine"
    model.opset_import.append(helper.make_opsetid("mine", 1))
    index, _ = written(model, tmp_path, graphs.samples(1))
    assert "No inputs were captured from part" in index["fault"]
    assert "Mine" in [node.op_type for node in onnx.load(merged(tmp_path)).graph.node]


def test_a_damaged_index_is_named(tmp_path):
    (tmp_path / "parts.json").write_text(json.dumps({"format": 1}))
    with pytest.raises(ConfigError, match=r"parts\.json is damaged"):
        read_index(tmp_path)
