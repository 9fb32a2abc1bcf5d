"""Models that others have exported. Piper and Silero are downloaded."""

import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper
from onnxruntime import quantization

from routetune.backends.tensorrt.backend import TensorRT
from routetune.errors import ConfigError
from routetune.measure.comparison import compare
from routetune.measure.settings import Accuracy
from routetune.model import tensors
from routetune.model.parts.folder import merge, split
from routetune.model.parts.running import Cpu
from tests import models
from tests.engines import Engines

PIPER = "hf://rhasspy/piper-voices/en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
HELLO = {"input": [[1, 0, 20, 0, 59, 0, 24, 0, 27, 0, 2]], "input_lengths": [11]}
LIGHT = Path(onnx.__file__).parent / "backend/test/data/light"


@pytest.fixture(scope="session")
def silero(tmp_path_factory):
    """Only the model is taken from the wheel, since the package depends on torch."""
    folder = tmp_path_factory.mktemp("silero")
    download = ["download", "--quiet", "--no-deps", "--only-binary=:all:", "silero-vad==6.3"]
    subprocess.run([sys.executable, "-m", "pip", *download, "--dest", folder], check=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        return wheel.extract("silero_vad/data/silero_vad.onnx", folder)


def outputs(path, engines):
    sample = tensors.load(Path(engines.backend.case.timed))
    return Cpu(engines.folder).open_file(Path(path))(sample)


def assert_splits_and_merges(engines):
    source, parts = Path(engines.settings.model), engines.folder / "parts"
    samples = [tensors.load(Path(engines.backend.case.timed))]
    index = split([source], samples, Cpu(engines.folder), parts)
    assert index["fault"] is None
    merge(parts, index, merged := engines.folder / "merged.onnx")
    np.testing.assert_equal(outputs(merged, engines), outputs(source, engines))


def test_pipers_noise_is_named_with_the_ways_out(tmp_path):
    with pytest.raises(ConfigError, match=r"(?s)RandomNormalLike.*'output'.*values:.*seed.*ignore"):
        Engines(tmp_path, PIPER, values=HELLO | {"scales": [0.667, 1, 0.8]})


@pytest.mark.parametrize(
    ("scales", "accuracy"), [([0, 1, 0], {}), ([0.667, 1, 0.8], {"seed": 1})], ids=["off", "seeded"]
)
def test_piper_is_checked_once_its_noise_is_settled(tmp_path, scales, accuracy):
    engines = Engines(tmp_path, PIPER, inputs=HELLO, values={"scales": scales}, accuracy=accuracy)
    assert "made up" not in engines.notes
    result = engines.accuracy()
    assert result["fault"] is None
    assert result["losses"]["output"]["relative"] < 1e-3
    assert result["reproducible"] == (not accuracy)


def test_sileros_shapes_and_rate_are_asked_for(tmp_path, silero):
    with pytest.raises(ConfigError, match=r"shapes: \{input: 1x1, state: 2x1x128\}"):
        Engines(tmp_path, silero)
    shapes = {"input": "1x1", "state": "2x1x128"}
    with pytest.raises(ConfigError, match=r"'sr' picks a branch.*values: \{sr: "):
        Engines(tmp_path, silero, shapes=shapes)
    with pytest.raises(ConfigError, match=r"does not run .* 'input' at \[1, 1\].*Check `shapes:`"):
        Engines(tmp_path, silero, shapes=shapes, values={"sr": 16000})


def test_silero_is_checked_in_both_branches_with_its_state(tmp_path, silero):
    random = np.random.default_rng(0)
    inputs = [
        {"input": random.normal(0, 0.1, (1, size)).tolist(), "sr": rate}
        for size, rate in [(576, 16000), (288, 8000)]
    ]
    engines = Engines(tmp_path, silero, inputs=inputs, values={"state": [[[0.1] * 128]] * 2})
    assert engines.breaches({"-level": "none"}) == [None, None]
    assert set(engines.accuracy()["losses"]) == {"output", "stateN"}
    assert_splits_and_merges(engines)


@pytest.mark.parametrize("name", ["squeezenet", "shufflenet", "inception_v1"])
def test_onnxs_own_cnns_give_their_stored_outputs(tmp_path, name):
    """They are at IR version 3, which lists every weight as an input."""
    size = 3 * 224 * 224  # ONNX's test runner feeds them this ramp
    (np.arange(size) / size).astype(np.float32).tofile(ramp := tmp_path / "ramp.bin")
    answer = LIGHT / f"light_{name}_output_0.pb"
    engines = Engines(
        tmp_path, LIGHT / f"light_{name}.onnx", inputs=str(ramp), references=str(answer)
    )
    assert engines.breaches() == [None]


def test_an_old_cnn_is_lowered_and_split(tmp_path):
    engines = Engines(tmp_path, LIGHT / "light_squeezenet.onnx")
    assert engines.breaches({"-precision": "int8"}, {"-int8": "on"}) == [None] * 3
    assert_splits_and_merges(engines)


def test_what_would_overflow_in_fp16_stays_in_float32(tmp_path):
    """With its stand-in weights, this model's sums pass 65,504."""
    path = LIGHT / "light_squeezenet.onnx"
    half = Engines(tmp_path, path, kind=TensorRT).backend.variant({"-precision": "fp16"})
    engines = Engines(tmp_path, path)
    result = compare([(outputs(half.case.model, engines), outputs(path, engines))], Accuracy())
    assert result["fault"] is None


def listing_its_weights(folder, ir_version):
    model = models.mlp()
    model.ir_version, model.opset_import[0].version = ir_version, 9
    listed = [(t.name, t.data_type, t.dims) for t in model.graph.initializer]
    model.graph.input.extend(helper.make_tensor_value_info(*port) for port in listed)
    return models.save(model, folder / "listed.onnx")


class Calibration(quantization.CalibrationDataReader):
    def __init__(self):
        self._left = [{"x": np.linspace(-1, 1, 64, dtype=np.float32).reshape(2, 32)}]

    def get_next(self):
        return self._left.pop() if self._left else None


def quantized(folder, form):
    source, result = models.save(models.mlp(), folder / "float.onnx"), folder / "int8.onnx"
    if form == "dynamic":
        quantization.quantize_dynamic(source, result, reduce_range=True)
    else:
        form = quantization.QuantFormat[form]
        quantization.quantize_static(source, result, Calibration(), form, reduce_range=True)
    return result


@pytest.mark.parametrize(
    ("make", "variant", "lowerable"),
    [
        (listing_its_weights, 3, True),
        (listing_its_weights, 7, True),
        (quantized, "dynamic", False),
        (quantized, "QOperator", False),
        (quantized, "QDQ", True),
    ],
)
def test_quantized_models_and_weights_listed_as_inputs(tmp_path, make, variant, lowerable):
    path = make(tmp_path, variant)
    config = {"shapes": {"x": "2x32"}, "accuracy": {"algorithm": "cos", "threshold": 0.01}}
    engines = Engines(tmp_path, path, **config)
    assert list(engines.backend.case.inputs) == ["x"]
    assert (
        bool(engines.setup.knobs) == bool(engines.backend.sensitivity(engines.folder)) == lowerable
    )
    routes = [{"-level": "none"}, {"-int8": "7bit"}, {"-precision": "int8"}]
    assert engines.breaches(*routes) == [None] * 4
    assert_splits_and_merges(engines)
    gpu, exact = Engines(tmp_path, path, kind=TensorRT, **config).backend, outputs(path, engines)
    for kind in ("fp16", "int8"):
        near = outputs(gpu.variant({"-precision": kind}).case.model, engines)
        np.testing.assert_allclose(near["y"], exact["y"], atol=0.05)
