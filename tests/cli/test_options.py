import subprocess
import sys

import numpy as np
import pytest
import yaml

from routetune.cli.init import write_config
from routetune.cli.options import config_of
from routetune.cli.shapes import as_option, shapes_of
from routetune.errors import ConfigError
from routetune.model.graph import inputs_of
from routetune.model.shapes import resolve
from routetune.study.folders import Results
from routetune.study.results import publish_all
from routetune.validation import checked
from tests import models
from tests.report.studies import sweep


@pytest.mark.parametrize(
    ("options", "shapes"),
    [
        (["a:1x3,b:2", "c:scalar"], {"a": "1x3", "b": "2", "c": "[]"}),
        (["in:0:1x3,'x:1':4,\"a,b\":5"], {"in:0": "1x3", "x:1": "4", "a,b": "5"}),
        (["onnx::Conv_0:1,3,8,0:2x2"], {"onnx::Conv_0": "1,3,8", "0": "2x2"}),
        (["a:[1,8]x128,b:[2:10:2]xpow2[0:3]"], {"a": "[1,8]x128", "b": "[2:10:2]xpow2[0:3]"}),
    ],
)
def test_shapes_are_spelt_as_in_trtexec(options, shapes):
    assert shapes_of(options, [], []) == shapes


@pytest.mark.parametrize("text", ["", "1x3", "x:", "x:1x-1", "x=1x3", "x:1,x:2", "x:1,y"])
def test_a_faulty_shape_is_refused(text):
    with pytest.raises(ConfigError, match=r"name and shape|twice"):
        shapes_of([text], [], [])


def test_bounds_make_a_range():
    assert shapes_of(["x:4"], [], ["x:8"]) == {"x": {"min": "4", "opt": "4", "max": "8"}}
    with pytest.raises(ConfigError, match="needs --shapes too"):
        shapes_of([], ["x:1"], [])


def test_the_shapes_that_an_error_suggests_become_an_option():
    model = models.make([], [("in:0", 1, ["n", 3]), ("on", 1, ["m"])], [("on", 1, ["m"])])
    with pytest.raises(ConfigError) as error:
        resolve(inputs_of(model), {}, [])
    assert as_option(str(error.value)) == "--shapes in:0:1x3,on:1"


def test_options_override_a_file_key_by_key(tmp_path):
    file = tmp_path / "tune.yaml"
    file.write_text("\ufeffmodel: a.onnx\nroute_file: r\nbudget: {builds: 5, seconds: 9}\nseed: 3")
    assert config_of([str(file), "b.onnx", "c.onnx"], routes="-a=on", builds=7, seed=0) == {
        "model": ["b.onnx", "c.onnx"],
        "routes": "-a=on",
        "budget": {"builds": 7, "seconds": 9},
        "seed": 0,
    }


def test_init_writes_a_config_that_fits_the_model(tmp_path):
    ports = [("on", 1, ["n\nm", 3]), ("a: #b", 1, [0, 10]), ("rate", 7, []), ("é", 1, ["k"])]
    model = models.make([], ports, ports[:1], {"w": np.ones(2, np.float32)})
    path, output = models.save(model, tmp_path / "it's: #1.onnx"), tmp_path / "tune.yaml"
    write_config(path, ["é:5"], output, force=False)
    config = checked(yaml.safe_load(output.read_text()))
    assert config["model"] == path
    profiles = resolve(inputs_of(model), config["shapes"], [])
    assert [profile["opt"] for profile in profiles.values()] == [[1, 3], [0, 10], [], [5]]
    with pytest.raises(ConfigError, match="exists"):
        write_config(path, [], output, force=False)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("tune", "Name a model"),
        ("tune none.yaml", "Cannot read none.yaml"),
        ("tune bad.yaml", "line 2"),
        ("tune model.onnx -- --directory=x", "Change to that directory"),
        ("tune model.onnx", "results/summary.json is not from an earlier run"),
        ("routes model.onnx --search ful", "Did you mean 'full'"),
        ("knobs --backend tensort", "Did you mean 'tensorrt'"),
        ("init model.onnx", "not an ONNX model"),
    ],
)
def test_bad_input_is_named(shell, refusal, line, cause):
    (shell.folder / "bad.yaml").write_text("model: a\n\tb: c")
    shell.results.mkdir()
    (shell.results / "summary.json").write_text("the user's own")
    assert cause in refusal(f"routetune {line}")


def test_a_config_that_cannot_be_read_is_in_the_summary_as_a_failure(shell, refusal):
    publish_all(Results(), [sweep(2)], [])
    refusal("routetune tune none.yaml -- --dry-run")
    refusal("routetune routes none.yaml")
    assert shell.study["verdict"] == "faster"
    refusal("routetune tune none.yaml")
    assert not shell.summary["studies"] and "none.yaml" in shell.summary["failures"][0]["error"]


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "routetune", "tune", "--help"]
    answer = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--shapes" in answer.stdout
    imported = {line.rpartition("|")[2].strip() for line in answer.stderr.splitlines()}
    assert not imported & {"numpy", "onnx", "snakemake", "rich", "jsonschema", "pandas"}
