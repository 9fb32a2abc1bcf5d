"""The parse, profile and build code against TensorRT-RTX, which builds without a GPU."""

from importlib import import_module

import numpy as np
import pytest
from onnx import helper

from routetune.errors import ConfigError, RouteError
from routetune.space.knobs import knobs_of
from tests import graphs, models
from tests.backends.tensorrt.studies import IO_TYPES, SCENES, Study, identity, with_defaults
from tests.doubles.swap import doubles

# TensorRT keeps its first logger for good, so the modules that hold it serve every test.
_MODULES = {}


@pytest.fixture(autouse=True)
def trt():
    reason = "tensorrt-rtx is not installed; it exists only for x86-64"
    _MODULES["tensorrt"] = pytest.importorskip("tensorrt_rtx", reason=reason)
    with doubles(_MODULES) as gpu:
        gpu.compute_capability = (8, 9)
        yield _MODULES["tensorrt"]


# Its parser needs a plugin for NonZero that the package does not have.
@pytest.mark.parametrize("name", [name for name in SCENES if "data-dependent" not in name])
def test_every_kind_of_model_builds(tmp_path, name):
    assert (SCENES[name].study(tmp_path).build() / "engine.plan").stat().st_size


@pytest.mark.parametrize("dtype", IO_TYPES)
def test_each_type_is_the_one_that_the_parser_gives(trt, tmp_path, dtype):
    Study(tmp_path, identity(dtype)[0]).backend.identify()
    library = import_module("routetune.backends.tensorrt.library")
    network = library.builder().create_network(0)
    parser = trt.OnnxParser(network, library.LOG)
    assert parser.parse_from_file(str(tmp_path / "model.onnx"))
    numpy_type = import_module("routetune.backends.tensorrt.dtypes").numpy_type
    found = numpy_type("x", network.get_input(0).dtype.name)
    assert found.name == dtype.replace("float64", "float32")


@pytest.mark.parametrize(
    "scene, getter, name, bounds",
    [
        ("dynamic", "get_shape", "x", [[1, 32], [4, 32], [9, 32]]),
        ("shape tensor", "get_shape_input", "shape", [[1, 1], [2, 3], [40, 50]]),
    ],
)
def test_the_profile_spans_the_samples(trt, tmp_path, monkeypatch, scene, getter, name, bounds):
    seen, add = [], trt.IBuilderConfig.add_optimization_profile

    def spy(config, profile):
        seen.extend(list(bound) for bound in getattr(profile, getter)(name))
        return add(config, profile)

    monkeypatch.setattr(trt.IBuilderConfig, "add_optimization_profile", spy)
    SCENES[scene].study(tmp_path).build()
    assert seen == bounds


def test_the_defaults_are_trtexecs_and_every_builder_value_is_taken(trt, tmp_path):
    knobs = knobs_of(Study(tmp_path, models.cnn()).backend.identify().knobs)
    assert len(knobs) == 5 and all(name.startswith("-builder:") for name in knobs)
    configured = import_module("routetune.backends.tensorrt.build").configured

    def state(route):
        config = configured(route)
        assert config.avg_timing_iterations == 8
        return (
            config.builder_optimization_level,
            config.tiling_optimization_level.name,
            config.max_aux_streams,
            config.get_flag(trt.BuilderFlag.TF32),
            config.get_memory_pool_limit(trt.MemoryPoolType.WORKSPACE),
        )

    assert state({})[:4] == (3, "NONE", -1, True)
    for name, knob in knobs.items():
        assert state({name: knob.default}) == state({})
        assert len({state({name: value}) for value in knob.values}) == len(knob.values)


def test_a_route_that_is_swallowed_fails(trt, tmp_path, monkeypatch):
    text = '{"tuner_options": [{"option": "-a", "allowed_values": "int", "default_value": "0"}]}'
    monkeypatch.setattr(trt.IBuilderConfig, "all_build_routes", text)
    with pytest.raises(RouteError, match="reads back ''"):
        Study(tmp_path, models.cnn()).build({"-a": "1"})


def test_a_model_that_does_not_parse_is_the_users_fault(tmp_path):
    ports = [[(name, models.FLOAT, [2])] for name in "xy"]
    model = models.make([helper.make_node("Mine", ["x"], ["y"], domain="mine")], *ports)
    with pytest.raises(ConfigError, match=r"(?s)cannot parse .*Mine.*under `plugins:`"):
        Study(tmp_path, model).build()


def test_a_failed_build_gives_the_loggers_reason(tmp_path):
    study = Study(tmp_path, models.reshape(), values={"shape": [5, 5]})
    with pytest.raises(RouteError, match="reshape changes volume"):
        study.build()


def test_a_library_without_getcreators_is_only_loaded(tmp_path, plugin):
    study = Study(tmp_path, models.cnn(), plugins=[plugin("int registers_itself;")])
    assert (study.build() / "plugins" / "00-libmine.so").is_file()


def test_a_plugin_library_that_tensorrt_refuses(tmp_path, plugin):
    library = plugin("void *getCreators(int *n) { *n = 0; return n; }")
    with pytest.raises(ConfigError, match=r"libmine\.so does not load.*setLoggerFinder"):
        Study(tmp_path, models.cnn(), plugins=[library]).build()


def test_an_engine_that_does_not_load_gives_the_loggers_reason(tmp_path):
    study = Study(tmp_path, models.cnn())
    (tmp_path / "engine.plan").write_bytes(b"abc")
    with pytest.raises(RouteError, match=r"does not load: .*Error Code"):
        study.backend.open(tmp_path)


@pytest.mark.parametrize("kind", ["fp16", "bf16", "int8", "int8_smooth", "mixed"])
@pytest.mark.parametrize("name", ["products", "convolutions"])
def test_each_precision_builds_and_keeps_the_models_types(trt, tmp_path, name, kind):
    model = models.cnn()
    if name == "products":
        model = graphs.Graph().model(["gemm", "masked", "residual", "tied"])
    route = {"-precision": kind}
    if kind == "mixed":
        route = {"-precision": "fp16", "-precision:0": "bf16", "-precision:1.0": "int8"}
    study = Study(tmp_path, model, graphs.samples() if name == "products" else ())
    study.backend = study.backend.variant(route)
    assert (study.build() / "engine.plan").stat().st_size

    library = import_module("routetune.backends.tensorrt.library")
    network = library.builder().create_network(0)
    parser = trt.OnnxParser(network, library.LOG)
    assert parser.parse_from_file(study.backend.case.model)
    layers = [network.get_layer(index) for index in range(network.num_layers)]
    inner = {layer.get_output(0).dtype.name for layer in layers}
    wanted = {"fp16": {"HALF"}, "bf16": {"BF16"}, "mixed": {"HALF", "BF16", "INT8"}}
    assert inner & {"HALF", "BF16", "INT8"} == wanted.get(kind, {"HALF", "INT8"})
    assert network.get_input(0).dtype.name == network.get_output(0).dtype.name == "FLOAT"


def test_the_parser_takes_an_optional_input_for_a_constant(trt, tmp_path):
    case = with_defaults(tmp_path).backend.case
    network, parser = import_module("routetune.backends.tensorrt.build")._new_network()
    assert parser.parse_from_file(case.model)
    assert [network.get_input(at).name for at in range(network.num_inputs)] == ["x", "idle"]


def test_an_optional_input_is_an_input_unless_the_parser_needs_a_constant(tmp_path, capsys):
    folder = with_defaults(tmp_path).build()
    assert dict(np.load(folder / "defaults.npz")) == {"heat": 2}
    assert "needs axis to be constant" in capsys.readouterr().out


def test_a_sample_cannot_change_what_the_parser_needs_constant(tmp_path):
    with pytest.raises(ConfigError, match="'axis' to be constant"):
        with_defaults(tmp_path, axis=np.array([-1])).build()
