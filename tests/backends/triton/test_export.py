"""What each back end writes for Triton. Every config is read by tritonclient's own schema."""

import shlex
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper

from routetune.backends.base import Backend
from routetune.backends.triton import Delivered
from routetune.backends.triton.interface import Interface
from routetune.backends.trtexec.backend import Trtexec
from routetune.cli.export import write_model
from routetune.config import Settings
from routetune.errors import ConfigError
from routetune.files import read_json, write_json
from tests import models
from tests.backends.triton import exports
from tests.backends.triton.exports import (
    BATCHES,
    ODD,
    Export,
    config_in,
    one_node,
    parameters,
    tensors,
)
from tests.doubles.swap import doubles

ROW = ("TYPE_FP32", [32])


def test_onnxruntime_serves_the_measured_file_with_its_options(tmp_path, capsys):
    route = {"-mem_arena": "off", "-spin": "off"}
    export = Export(tmp_path, models.mlp(), route, shapes=BATCHES, external=True)
    config = export.write()
    assert (config.name, config.backend, config.max_batch_size) == ("m", "onnxruntime", 8)
    assert (tensors(config.input), tensors(config.output)) == ({"x": ROW}, {"y": ROW})
    assert config.HasField("dynamic_batching") and config.optimization.graph.level == 2
    assert config.instance_group[0].kind == config.instance_group[0].KIND_CPU
    wanted = {"intra_op_thread_count": "1", "enable_mem_arena": "0", "enable_mem_pattern": "1"}
    assert parameters(config) == wanted
    assert export.files() == ["model.onnx", "weights.bin"]
    for name in export.files():
        assert (export.folder / "1" / name).read_bytes() == (export.engine / name).read_bytes()
    assert "cannot set session.intra_op.allow_spinning to 0" in capsys.readouterr().err


def test_onnxruntimes_plugins_go_with_the_engine(tmp_path, plugin):
    library = plugin("void *RegisterCustomOps(void *options, void *api) { return 0; }")
    export = Export(tmp_path, one_node("Relu"), shapes=BATCHES, plugins=[library])
    (path,) = export.write().model_operations.op_library_filename
    assert Path(path).parent == export.folder / "1"
    assert Path(path).read_bytes() == Path(library).read_bytes()


@pytest.mark.parametrize(
    ("model", "shapes", "dims", "why"),
    [
        (one_node("Softmax", axis=0), BATCHES, [-1, 32], "does not follow from that row alone"),
        (one_node("Relu"), {"x": "4x32"}, [4, 32], "tuned at 4,"),
        (one_node("Relu"), {"x": BATCHES["x"] | {"min": "2x32"}}, [-1, 32], "tuned at 2 to 8,"),
        (exports.scaled(), BATCHES, [-1, 32], "do not all begin with one axis"),
    ],
    ids=["rows mix", "one size", "not from 1", "a scalar"],
)
def test_a_first_axis_that_is_no_batch_is_not_batched(tmp_path, capsys, model, shapes, dims, why):
    config = Export(tmp_path, model, shapes=shapes).write()
    assert config.max_batch_size == 0 and not config.HasField("dynamic_batching")
    assert list(config.input[0].dims) == dims
    assert why in capsys.readouterr().err


def test_names_stay_text_and_a_batch_of_scalars_is_reshaped(tmp_path):
    config = Export(tmp_path, exports.row_maxima(), shapes=BATCHES, name='a "b" é').write()
    assert config.name == 'a "b" é'
    assert tensors(config.output) == {ODD: ("TYPE_FP32", [1])}
    assert config.output[0].HasField("reshape") and not config.output[0].reshape.shape


def test_an_engine_that_needs_its_processor_goes_through_its_loader(tmp_path, capsys):
    export = Export(tmp_path, models.mlp(), {"-int8": "on"}, shapes=BATCHES)
    tuned = export.engine / "tuned_on.json"
    write_json(tuned, read_json(tuned) | {"int8_overflows": False})
    config = export.write()
    assert config.backend == "python" and {"model.py", "engine/load.py"} < {*export.files()}
    # Its activations have one range for the whole batch.
    assert config.max_batch_size == 8 and not config.HasField("dynamic_batching")
    assert export.write("native").backend == "onnxruntime" and export.files() == ["model.onnx"]
    assert "without VNNI. Serve it only on the processor" in capsys.readouterr().err


def test_openvino_is_refused_where_its_outputs_would_differ(tmp_path, capsys):
    route = {"-snippets": "DISABLE"}
    export = Export(tmp_path, models.mlp(), route, backend="openvino", shapes=BATCHES)
    assert export.write().backend == "python"
    assert "can be told to compute in f32" in capsys.readouterr().err
    options = export.engine / "options.json"
    write_json(options, read_json(options) | {"INFERENCE_PRECISION_HINT": "bf16"})
    config = export.write()
    assert (config.backend, config.max_batch_size) == ("openvino", 0)
    assert tensors(config.output) == {"y": ("TYPE_FP32", [-1, 32])}
    wanted = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": "1", "HINT_BF16": "YES"}
    assert parameters(config) == wanted and export.files() == ["model.bin", "model.xml"]
    assert "cannot set SNIPPETS_MODE to DISABLE" in capsys.readouterr().err
    write_json(options, read_json(options) | {"INFERENCE_PRECISION_HINT": "f16"})
    with pytest.raises(ConfigError, match=r"compute in f16.*Leave out --via"):
        export.write("native")


def test_tensorrt_has_its_batches_graphs_and_shape_tensors(tmp_path):
    with doubles():
        timing = {"cuda_graph": True}
        export = Export(tmp_path, models.mlp(), {}, timing, backend="tensorrt", shapes=BATCHES)
        sample = {"x": np.ones(12, np.float32), "shape": np.array([3, 4])}
        other = Export(tmp_path, models.reshape(), name="r", backend="tensorrt", samples=[sample])
    config, cuda = export.write(), export.write().optimization.cuda
    assert (config.backend, config.max_batch_size, export.files()) == (
        "tensorrt",
        8,
        ["model.plan"],
    )
    assert cuda.graphs and [spec.batch_size for spec in cuda.graph_spec] == [1, 4, 8]
    assert config.instance_group[0].kind == config.instance_group[0].KIND_GPU
    config = other.write()
    assert [port.is_shape_tensor for port in config.input] == [False, True]
    assert not config.output[0].dims and not config.optimization.cuda.graphs
    with pytest.raises(ConfigError, match="Only Triton's tensorrt back end"):
        export.write("python")


def test_trtexec_is_exported_from_its_flags(tmp_path, capsys):
    model, plugin = models.save(models.mlp(), tmp_path / "m.onnx"), tmp_path / "my ops.so"
    for path in (plugin, tmp_path / "engine.plan"):
        path.write_text("only copied")
    shapes = ["--minShapes=x:1x32", "--optShapes='x':2x32", "--maxShapes=*:16x32"]
    folder = tmp_path / "a repository/m"

    def export(*flags, then=lambda: None):
        words = ["trtexec", f"--onnx={model}", *shapes, f"--staticPlugins={plugin}", *flags]
        settings = Settings.of({"backend": "trtexec", "trtexec": words})
        backend = Trtexec(settings, tmp_path, Trtexec(settings, tmp_path).prepare())
        then()
        write_model(folder, backend.for_triton(Delivered(tmp_path, [], {}, folder / "1")))
        return config_in(folder)

    config = export()
    assert config.max_batch_size == 16 and config.optimization.cuda.graphs
    copy = folder / "1/plugins/00-my ops.so"
    command = shlex.split(capsys.readouterr().err.splitlines()[-1])
    assert copy.exists() and command[-1] == f"--backend-config=tensorrt,plugins={copy}"
    assert not export("--noCudaGraph").optimization.cuda.graphs
    shapes.clear()
    assert tensors(export().input) == {"x": ("TYPE_FP32", [1, 32])}
    with pytest.raises(ConfigError, match="refitted"):
        export("--stripWeights")
    with pytest.raises(ConfigError, match="has changed since it was tuned"):
        export(then=lambda: plugin.write_text("another"))


def test_the_users_files_are_never_replaced(tmp_path):
    export = Export(tmp_path, one_node("Relu"), shapes=BATCHES)
    export.folder.mkdir(parents=True)
    (config := export.folder / "config.pbtxt").write_text("mine")
    with pytest.raises(ConfigError, match="is not from an earlier run"):
        export.write()
    assert list(export.folder.iterdir()) == [config]
    config.unlink()
    export.write()
    config.write_text(edited := config.read_text() + "# mine\n")
    with pytest.raises(ConfigError, match="was changed after it was written"):
        export.write("python")
    assert config.read_text() == edited and export.files() == ["model.onnx"]


def test_what_triton_cannot_serve_is_refused_by_name(tmp_path):
    node = helper.make_node("SequenceConstruct", ["x"], ["y"])
    model = models.make([node], [("x", models.FLOAT, [2])], [])
    model.graph.output.append(helper.make_tensor_sequence_value_info("y", TensorProto.FLOAT, [2]))
    export = Export(tmp_path, model)
    with pytest.raises(ConfigError, match="'y' is a sequence"):
        export.write()
    with pytest.raises(ConfigError, match="back end has no export for Triton"):
        Backend.for_triton(export.study.backend, export.delivered)
    assert not export.folder.exists()


def test_an_outputs_size_that_is_a_sum_is_left_open(tmp_path):
    nodes = [helper.make_node("Concat", ["past", "new"], ["present"], axis=0)]
    inputs = [(name, models.FLOAT, [f"{name}_length", 4]) for name in ("past", "new")]
    model = models.make(nodes, inputs, [("present", models.FLOAT, ["past_length + 1", 4])])
    path = Path(models.save(model, tmp_path / "decoder.onnx"))
    assert Interface(path, {"past": "16x4", "new": "8x4"}).outputs[0].dims == (-1, 4)
