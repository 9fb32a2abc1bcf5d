import subprocess
import sys

import pytest

pytest.importorskip("onnx")
np = pytest.importorskip("numpy")
models = pytest.importorskip("tests.models")
studies = pytest.importorskip("tests.backends.tensorrt.studies")

pytest.importorskip(studies.installed().replace("-", "_"))

pytestmark = pytest.mark.usefixtures("device")
EXACT = {"-builder:tf32": "off"}


@pytest.fixture
def study(tmp_path):
    return studies.Study(tmp_path, models.cnn())


@pytest.mark.parametrize("name", studies.SCENES)
def test_outputs_match_onnxruntimes(tmp_path, name):
    pytest.importorskip("onnxruntime")
    study = studies.SCENES[name].study(tmp_path)
    with study.open(EXACT) as runner:
        study.assert_matches_onnxruntime(runner, tolerance=1e-3)


@pytest.mark.parametrize("dtype", studies.IO_TYPES)
def test_every_type_goes_in_and_comes_out(tmp_path, dtype):
    from routetune.errors import ConfigError, RouteError

    model, sample = studies.identity(dtype)
    study = studies.Study(tmp_path, model, values={"x": studies.IO_TYPES[dtype]})
    try:
        folder = study.build()
    except (ConfigError, RouteError) as error:
        if dtype not in ("bfloat16", "float8_e4m3fn", "float4_e2m1fn", "int4"):
            raise
        pytest.skip(f"this GPU or TensorRT has no {dtype}: {error}")
    with study.backend.open(folder) as runner:
        np.testing.assert_array_equal(runner.infer(sample)["y"], sample["x"], strict=True)


def test_four_bit_values_are_in_tensorrts_order(tmp_path):
    from onnx import TensorProto, helper

    from routetune.errors import ConfigError, RouteError

    values = [1, -2, 3, -4, 5, -6, 7, -8]
    node = helper.make_node("DequantizeLinear", ["x", "scale"], ["y"])
    ports = [("x", TensorProto.INT4, [8])], [("y", models.FLOAT, [8])]
    model = models.make([node], *ports, {"scale": np.array(1, np.float32)}, opset=21)
    study = studies.Study(tmp_path, model, values={"x": values})
    try:
        folder = study.build()
    except (ConfigError, RouteError) as error:
        pytest.skip(f"this TensorRT does not dequantize an int4 input: {error}")
    with study.backend.open(folder) as runner:
        assert runner.infer(study.samples[0])["y"].tolist() == values


@pytest.mark.parametrize("name, captured", [("dynamic", True), ("data-dependent", False)])
def test_a_graph_is_used_where_one_can_be(tmp_path, name, captured):
    pytest.importorskip("cuda.bindings")
    study = studies.SCENES[name].study(tmp_path)
    with study.open() as runner:
        for sample in study.samples:
            runner.infer(sample)
            runner.time(2, cold=True)
            assert runner.notes()["cuda_graph"] == captured


def test_two_engines_take_turns(study):
    with study.open() as first, study.open(EXACT) as second:
        before = first.infer(study.samples[0])["y"]
        second.infer(study.samples[1])
        for runner in (first, second, first):
            runner.time(3, cold=False)
        np.testing.assert_allclose(first.infer(study.samples[0])["y"], before, atol=1e-5)


def test_every_builder_value_reads_back(study):
    from routetune.space.knobs import knobs_of

    knobs = knobs_of(study.backend.identify().knobs)
    from routetune.backends.tensorrt.build import configured

    for name, knob in knobs.items():
        for value in knob.values if name.startswith("-builder:") else ():
            configured({name: value})


def test_a_build_route_reads_back_and_an_ignored_value_fails(study, monkeypatch):
    from routetune.errors import RouteError
    from routetune.space.knobs import Knob, knobs_of

    knobs = knobs_of(study.backend.identify().knobs).values()
    switches = [k for k in knobs if k.values == ("on", "off") and ":" not in k.name]
    if not switches:
        pytest.skip("this TensorRT has no build routes")
    knob = switches[0]
    study.build({knob.name: "off" if knob.default == "on" else "on"})
    monkeypatch.setattr(Knob, "checked", lambda _, value: value)
    with pytest.raises(RouteError, match="ignored a part of the route"):
        study.build({knob.name: "maybe"})


def test_equal_fingerprints_mean_equal_outputs(study):
    seen = {}
    for route in ({}, {}, EXACT, {"-builder:optimization_level": "0"}):
        with study.open(route) as runner:
            output = runner.infer(study.samples[0])["y"]
            fingerprint = runner.fingerprint()
            assert fingerprint == runner.fingerprint()
        if fingerprint:
            np.testing.assert_array_equal(seen.setdefault(fingerprint, output), output)
    if not seen:
        pytest.skip("this TensorRT generates the model's kernels, so there is no fingerprint")


def test_the_folder_loads_in_a_process_of_its_own(study):
    code = "from load import load; assert load().num_io_tensors == 2"
    subprocess.run([sys.executable, "-B", "-c", code], cwd=study.build(), check=True)
