import numpy as np
import pytest

from routetune.backends import BACKENDS, choose
from routetune.backends.kernel import arrays
from routetune.errors import ConfigError
from tests.kernels import N, Study, X, over_x

FREE = {"name": "n", "type": "int32"}


def prepared(folder, config=None, **keys):
    return Study(folder, over_x(folder, "x[i] = 1;", **keys), **config or {})


def test_the_global_size_follows_the_shapes_and_the_files(tmp_path):
    study = prepared(tmp_path, {"shapes": {"x": 100}}, arguments=[X, FREE], guards_bounds=True)
    assert study.backend.kernel.arguments[1].value == 100
    assert study.backend.kernel.launch({"-local_x": "8"}).global_size == [104]

    np.save(tmp_path / "x.npy", np.asfortranarray(np.arange(6, dtype=">f4").reshape(2, 3)))
    given = X | {"shape": ["rows", "n"], "file": str(tmp_path / "x.npy")}
    study = prepared(tmp_path, arguments=[given, FREE], global_size=["rows * n"])
    assert study.backend.kernel.needed({}) == [6]
    assert arrays.mapped(tmp_path / "kernel", "x")[:24].view("f4").tolist() == list(range(6))


def test_the_command_lines_text_is_understood(tmp_path):
    arguments = [X | {"output": "true"}, N | {"value": "64"}]
    study = prepared(tmp_path, arguments=arguments, local_size=["16"], guards_bounds="false")
    assert study.backend.kernel == prepared(tmp_path).backend.kernel


def test_random_values_keep_to_their_range(tmp_path):
    prepared(tmp_path, arguments=[X | {"type": "int16", "range": [-2, 1]}, N])
    assert set(arrays.mapped(tmp_path / "kernel", "x")[:128].view("i2").tolist()) == {-2, -1, 0, 1}


def test_identity_is_what_changes_a_trial(tmp_path):
    def identity(config=None, **keys):
        return prepared(tmp_path, config, **{"defines": {"A": 1}} | keys).workload.identity

    assert identity() == identity({"launch": "rapid"}, defines={"A": [1, 2]}, max_local_size=[8])
    for keys in (
        {"defines": {"A": [2, 1]}},
        {"local_size": [8]},
        {"options": ["-w"]},
        {"arguments": [X | {"fill": 1}, N]},
    ):
        assert identity(**keys) != identity()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"globalsize": [4]}, "Unknown key 'kernel.globalsize'. Did you mean 'global_size'"),
        ({"source": "missing.cl"}, "Cannot read missing.cl"),
        ({"entry": "a;b"}, "kernel.entry"),
        ({"arguments": [X | {"type": "float"}, N]}, "cannot be 'float'"),
        ({"arguments": [X | {"output": False}, N]}, "No argument has `output: true`"),
        ({"arguments": [X, X, N]}, "'x' twice"),
        ({"arguments": [X, FREE]}, "x.shape: nothing gives 'n' a number"),
        ({"arguments": [X | {"value": 1}, N]}, "cannot have both output and value"),
        ({"arguments": [X | {"fill": 1, "range": [0, 1]}, N]}, "both fill and range"),
        ({"arguments": [X | {"range": [1, 0]}, N]}, "lowest value first"),
        ({"arguments": [X | {"file": __file__}, N]}, "not a whole .npy file"),
        ({"arguments": [X | {"shape": "99999999x99999999"}, N]}, "too large"),
        ({"arguments": [X, N | {"type": "int8", "value": 300}]}, "300 does not fit the type int8"),
        ({"global_size": ["n / 3"]}, "a size is a whole number"),
        ({"global_size": ["n // 0"]}, "fails"),
        ({"global_size": ["open('f')"]}, "is no formula"),
        ({"global_size": ["n", 2]}, "as many axes"),
        ({"global_size": ["n * A"], "defines": {"A": [1, "b"]}}, "A sets a size"),
        ({"defines": {"A": ["1\n#error"]}}, "kernel.defines.A"),
        ({"defines": {"A": [1, "1"]}}, "lists a value twice"),
        ({"options": ["-I", "x"]}, "include_dirs"),
        ({"config": {"shapes": {"z": 3}}}, "the kernel has no 'z'"),
        ({"config": {"shapes": {"x": 32}}}, "n is 64, but the shapes make it 32"),
        ({"config": {"shapes": {"x": "64x2"}}}, "comes to 64, but shapes or its file gives 64x2"),
        ({"config": {"inputs": ["a.npz"]}}, "no inputs key"),
        ({"config": {"backend": "cuda"}, "device": "H100"}, "CUDA_VISIBLE_DEVICES"),
    ],
)
def test_a_faulty_description_is_refused(tmp_path, keys, message):
    with pytest.raises(ConfigError, match=message):
        prepared(tmp_path, **keys)


def test_the_source_chooses_the_back_end():
    assert choose({"kernel": {"source": "a.cl"}}, gpus=1, cluster=False)[0] == "opencl"
    assert choose({"kernel": {"source": "a.cu"}}, gpus=0, cluster=True)[0] == "cuda"
    for backend in ("auto", "onnxruntime"):
        with pytest.raises(ConfigError, match="cuda or opencl"):
            choose({"backend": backend, "kernel": {"source": "a.h"}}, gpus=0, cluster=False)


def test_the_short_timing_gives_way_to_the_users():
    with_defaults = BACKENDS["opencl"].with_defaults
    assert with_defaults({"timing": {"mode": "cold"}})["timing"]["max_seconds"] < 0.1
    own = {"timing": {"rule": "entropy"}, "budget": {"seconds_per_build": 5}}
    assert with_defaults(own) == own | {"launch": "normal"}
    assert with_defaults({"objective": "p99"})["timing"] == {}
    assert BACKENDS["tensorrt"].with_defaults({}) == {}
