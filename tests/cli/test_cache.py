import json
import random

import pytest

from routetune.backends.base import Workload
from routetune.backends.trtexec.cache import Cache, record_of
from routetune.backends.trtexec.tuner import Tuner
from routetune.errors import ConfigError

WORKLOAD = Workload({}, [], "cos", 0.1)
HEADER = {"tuning_expr": "-a=[on|off]", "argv": ["trtexec", "--onnx=m.onnx", "--tuningTimeOut=5"]}
ROW = {
    "iter": 0,
    "build_route": "-a=on",
    "crash": False,
    "error_message": "",
    "accuracy_loss": {"y": 0.01},
    "gpu_time": 1.5,
}
ODD = [None, True, -1, 10**400, float("nan"), "", "\0", "\ud800", [], [[]], [1], {}, {"y": "x"}]


def text_of(*lines):
    return "".join(json.dumps(line) + "\n" for line in lines)


def test_only_an_unfinished_last_row_is_forgiven():
    whole = text_of(HEADER, ROW)
    assert Cache.parse(whole + '{"iter": 1, "bu').rows == [ROW]
    assert Cache.parse(whole.replace("\n", "\r\n\r\n").rstrip()).rows == [ROW]
    with pytest.raises(ConfigError, match="line 3 is cut off"):
        Cache.parse(whole + '{"iter": 1, "bu\n' + text_of(ROW))


@pytest.mark.parametrize(
    ("change", "status", "fault"),
    [
        ({}, "measured", None),
        ({"error_message": "status 1", "accuracy_loss": {"y": 0.5}}, "measured", None),
        ({"error_message": "status 1"}, "measured", "trtexec's accuracy check failed"),
        ({"error_message": "status 1", "accuracy_loss": None}, "failed", None),
        ({"crash": True, "gpu_time": None}, "failed", None),
        ({"gpu_time": 0.0}, "failed", None),
    ],
)
def test_a_row_becomes_a_record(change, status, fault):
    record = record_of(ROW | change, WORKLOAD)
    assert (record["status"], record.get("accuracy", {}).get("fault")) == (status, fault)


def test_the_header_has_trtexecs_keys_and_absolute_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "x.bin").touch()
    flags = ["--onnx=m.onnx", "--loadInputs='in:0':x.bin", "--accuracyAlgorithm=cos", "--atol=1e-3"]
    header = Tuner.of([*flags, "--tuneBuildRoutes=-a=[on|off]"]).header("2.1", "-a=off")
    assert list(header) == [
        *("tuner_version", "accuracy_algorithm", "accuracy_parameter", "searching_algorithm"),
        *("command_line", "default_build_route", "tuning_expr", "files", "argv"),
    ]
    model, sample = f"{tmp_path}/m.onnx", f"{tmp_path}/x.bin"
    assert header["files"] == {"onnx": model, "inputs": {"in:0": sample}}
    assert header["argv"][:3] == ["trtexec", f"--onnx={model}", f"--loadInputs='in:0':{sample}"]
    assert (header["accuracy_algorithm"], header["accuracy_parameter"]["atol"]) == ("Cosine", 1e-3)


def test_continuing_never_runs_the_program_that_a_cache_names():
    tuner = Tuner.of(["--continue"]).continued(HEADER | {"argv": ["other", "--fp16", "--device=1"]})
    assert tuner.config()["trtexec"] == ["trtexec", "--fp16"]


def test_the_tuners_own_flags_become_settings_and_the_rest_are_passed_on():
    passed = ["--refPair=0", "--loadInputs=x:a", "--refPair=1", "--loadInputs=x:b"]
    own = ["--tuneBuildRoutes=-a=[on|off]", "--tuningTimeOut=60", "--saveAllEngines"]
    dropped = ["--saveEngine=e", "--setBuildRoute=-a=on", "--tuningResultFile=r"]
    config = Tuner.of([*own, *passed, *dropped, "--tuningCacheFile=c"]).config()
    assert config["trtexec"] == ["trtexec", *passed]
    assert (config["routes"], config["search"]) == ("-a=[on|off]", "fast")
    assert (config["budget"], config["keep_engines"]) == ({"seconds": 60}, "all")


def damaged(rng):
    lines = [dict(HEADER), dict(ROW), dict(ROW)]
    for line in rng.sample(lines, rng.randrange(3)):
        line[rng.choice(list(line))] = rng.choice(ODD)
    text = text_of(*lines)
    for _ in range(rng.randrange(3)):
        at = rng.randrange(len(text) + 1)
        piece = rng.choice(["", "\n", '"', "{", "]", "\\", "[" * 5000, "9" * 5000, "\u2028"])
        text = text[:at] + piece + text[at + rng.choice([0, 1, 9, 999]) :]
    return text


def test_a_damaged_cache_gives_only_our_own_errors(tmp_path):
    rng, read, refused = random.Random(0), 0, 0
    for _ in range(2000):
        try:
            cache = Cache.parse(damaged(rng))
            tuner = Tuner.of(["--continue"]).continued(cache.header)
            tuner.check()
            tuner.config()
        except ConfigError:
            refused += 1
            continue
        read += 1
        json.dumps([record_of(row, WORKLOAD) for row in cache.rows], allow_nan=False)
        cache.write(tmp_path / "cache.json")
        assert len(Cache.read(tmp_path / "cache.json").rows) == len(cache.rows)
    assert min(read, refused) > 200
