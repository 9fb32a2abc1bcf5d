"""Models whose outputs differ from run to run."""

from itertools import count

import pytest
from onnx import helper

from routetune.backends.onnxruntime.backend import OnnxRuntime
from routetune.backends.onnxruntime.runner import SessionRunner
from routetune.backends.tensorrt.backend import TensorRT
from routetune.errors import ConfigError
from tests import models
from tests.engines import Engines

LEVEL = {"-level": "none"}


@pytest.fixture
def noisy(tmp_path):
    """y is x times a matrix, and z is y with noise of a given size."""

    def engines(size, external=False, **config):
        nodes = [
            helper.make_node("MatMul", ["x", "w"], ["y"]),
            helper.make_node("RandomNormalLike", ["y"], ["noise"]),
            helper.make_node("Mul", ["noise", "size"], ["scaled"]),
            helper.make_node("Add", ["y", "scaled"], ["z"]),
        ]
        x, y, z = ((name, models.FLOAT, [1, 16]) for name in "xyz")
        weights = {"w": models.weight(0, 16, 16)}
        model = models.make(nodes, [x, ("size", models.FLOAT, [])], [y, z], weights)
        path = models.save(model, tmp_path / "noisy.onnx", external)
        return Engines(tmp_path, path, values={"size": size}, **config)

    return engines


@pytest.mark.parametrize("accuracy", [{}, {"reference": "default"}])
def test_noise_that_the_default_routes_distance_would_excuse_is_refused(noisy, accuracy):
    with pytest.raises(
        ConfigError, match=r"(?s)RandomNormalLike.*: 'z'\..*seed: 1.*ignore: \['z'\]"
    ):
        noisy(0.01, accuracy=accuracy)


def test_noise_that_is_turned_off_needs_no_word(noisy):
    engines = noisy(0)
    assert "run to run" not in engines.notes and engines.breaches(LEVEL) == [None, None]


def test_noise_within_the_threshold_is_named(noisy):
    engines = noisy(1e-3, accuracy={"algorithm": "lInf", "threshold": 0.1})
    assert "differ from run to run, within the limit: 'z'" in engines.notes
    assert engines.breaches(LEVEL) == [None, None]


def test_an_output_that_is_left_out_is_named_and_the_others_are_checked(noisy):
    engines = noisy(1, accuracy={"ignore": "z"})
    assert "leaves 'z' unchecked" in engines.notes
    default, rough = engines.breaches({"-int8": "on"})
    assert default is None
    assert "output 'y'" in rough
    assert noisy(0).workload.identity != noisy(0, accuracy={"ignore": "z"}).workload.identity
    with pytest.raises(ConfigError, match=r"accuracy\.ignore: the model has no output 'zz'"):
        noisy(1, accuracy={"ignore": "zz"})


def test_an_output_that_the_references_lack_may_vary_and_is_named(noisy):
    answer = models.weight(0, 16, 16).sum(axis=0, keepdims=True).tolist()
    engines = noisy(1, inputs={"x": [[1] * 16]}, references={"y": answer})
    assert "leaves 'z' unchecked" in engines.notes
    assert engines.breaches(LEVEL) == [None, None]


def test_with_no_output_checked_no_accuracy_is_traded(noisy):
    config = {"inputs": {"x": [[1] * 16]}, "accuracy": {"threshold": 0.1}}
    assert noisy(0, **config).workload.lossy
    config["accuracy"]["ignore"] = ["y", "z"]
    engines = noisy(0, **config)
    assert not engines.workload.lossy
    assert "no route is checked" in engines.notes


@pytest.mark.parametrize(("reference", "external"), [("auto", True), ("default", False)])
def test_a_seed_gives_every_route_the_references_noise(noisy, reference, external):
    engines = noisy(1, external, accuracy={"seed": 1, "reference": reference})
    assert "RandomNormalLike is seeded" in engines.notes
    default, plain, rough = engines.breaches(LEVEL, {"-int8": "on"})
    assert (default, plain) == (None, None)
    assert "relative error" in rough
    assert not engines.accuracy()["reproducible"]
    assert engines.settings.model in engines.workload.files


def test_a_seed_is_part_of_the_study_only_where_it_acts(noisy, tmp_path):
    seeds = [{}, {"seed": 0}, {"seed": 1}]
    assert len({str(noisy(0, accuracy=a).workload.identity) for a in seeds}) == 3
    steady = {str(Engines(tmp_path, models.cnn(), accuracy=a).workload.identity) for a in seeds}
    assert len(steady) == 1


def test_tensorrt_is_offered_no_seed_since_it_would_ignore_it(noisy):
    with pytest.raises(ConfigError, match="differ from run to run") as refusal:
        noisy(1, kind=TensorRT, backend="tensorrt")
    assert "seed" not in str(refusal.value)
    with pytest.raises(ConfigError, match="tensorrt back end ignores the seeds"):
        noisy(1, kind=TensorRT, backend="tensorrt", accuracy={"seed": 1})


def test_an_engine_that_varies_with_no_random_operator_is_refused(tmp_path):
    calls = count()

    class Drifting(SessionRunner):
        def infer(self, inputs):
            return {"y": super().infer(inputs)["y"] + 0.01 * next(calls)}

    class Backend(OnnxRuntime):
        def open(self, folder):
            return Drifting(folder, self.scratch)

    with pytest.raises(ConfigError, match=r"differ from run to run on the same inputs, so .*'y'"):
        Engines(tmp_path, models.cnn(), kind=Backend).accuracy()
