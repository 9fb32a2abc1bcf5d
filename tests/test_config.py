import subprocess
import sys

import pytest
from snakemake.cli import parse_config
from snakemake.common.configfile import load_configfile
from snakemake.exceptions import WorkflowError

from routetune.backends import choose
from routetune.config import Settings
from routetune.errors import ConfigError
from routetune.gpus import Gpu, visible_gpus
from routetune.validation import checked


def test_values_arrive_as_yaml_and_the_command_line_give_them():
    config = {
        "model": "m.onnx",
        "inputs": "one.npz",
        "routes": None,
        "budget": {"builds": "10", "seconds": None},
        "accuracy": {"threshold": "1e-3"},
    }
    settings = Settings.of(checked(config))
    assert (settings.inputs, settings.routes) == (["one.npz"], None)
    assert (settings.budget.builds, settings.accuracy.threshold) == (10, 0.001)
    assert checked({"trtexec": "trtexec '--onnx=a b'"})["trtexec"] == ["trtexec", "--onnx=a b"]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"budget": {"build": 3}}, "Unknown key 'budget.build'. Did you mean 'builds'?"),
        ({"accuracy": {"algorithm": "linf"}}, "Did you mean 'lInf'?"),
        ({"shapes": {"x": {"min": 1, "opt": 1, "max": 1, "mx": 1}}}, "Did you mean 'max'?"),
        ({"budget": {"builds": 0}}, "budget.builds: 0 is less than"),
        ({"budget": {"builds": 1.5}}, "budget.builds"),
        ({"accuracy": {"threshold": "nan"}}, "accuracy.threshold"),
        ({"accuracy": {"algorithm": "cos", "threshold": 0.99}}, "similarity. For that, write 0.01"),
        ({"accuracy": {"algorithm": "top1", "threshold": 98}}, "write 0.02"),
        ({"accuracy": {"evaluate": "score.py", "threshold": 0}}, "a file and a function"),
        ({"accuracy": {"evaluate": "score.py:f"}}, "needs accuracy.threshold"),
        ({"name": "../up"}, "name"),
        ({"routes": "-a=1", "route_file": "r"}, "Keep one"),
        ({"references": ["y.npz"]}, "one file for each"),
        ({"budget": 100}, "An example: budget: {builds: 100}"),
        ({"values": {"x": [float("inf")]}}, "values may hold only text and finite numbers"),
        ({"routes": "-a=[on|off] # why -b=[on|off]\n"}, "hides the knobs after it"),
        ({"model": None}, "names no model"),
    ],
)
def test_refusals(config, message):
    with pytest.raises(ConfigError) as refusal:
        checked({"model": "m.onnx"} | config)
    assert message in str(refusal.value)


def test_routes_may_be_a_list_and_may_have_a_knob_commented_out():
    for routes, text in [(["-a=1", "-b=2"], "-a=1\n-b=2"), ("-a=1 # -b=2", "-a=1 # -b=2")]:
        assert checked({"model": "m.onnx", "routes": routes})["routes"] == text


def test_timing_defaults_make_room_for_what_is_asked():
    def timing(**given):
        return Settings.of({"timing": given}).timing

    assert timing(min_seconds=2).max_seconds > 2
    assert timing(rule="count", samples=7).min_samples == 7


def test_auto_does_not_guess_what_a_cluster_has():
    with pytest.raises(ConfigError, match="Set backend"):
        choose({"model": "m.onnx"}, gpus=0, cluster=True)


@pytest.mark.parametrize(
    ("listed", "ids"), [("", []), ("-1", []), ("1, 0,1", ["1", "0"]), ("GPU-b,-1,0", ["GPU-b"])]
)
def test_visible_gpus_follow_cudas_rules(monkeypatch, listed, ids):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", listed)
    visible = visible_gpus([Gpu("0", "GPU-aa", "A"), Gpu("1", "GPU-bb", "B")])
    assert [gpu.id for gpu in visible] == ids
    assert all(gpu.name for gpu in visible)


@pytest.mark.parametrize("module", ["flow.launch", "steps.trial", "backends.trtexec.backend"])
def test_the_snakefile_and_a_trials_job_import_nothing_heavy(module):
    code = f"import sys, routetune.{module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "pandas", "onnx", "onnxruntime", "jsonschema"} & set(loaded)


YAML = """\
model: "my model's {1} é.onnx"
shapes:
  x: 1,3,224,224
routes: {-spin: [on, off], -mem_arena: off, -threads: [1, 2]}
accuracy:
  threshold: 1e-3
  ignore: 7
budget:
  builds:
inputs: {x: a b.npy}
"""
FLAGS = [
    "model=my model's {1} é.onnx",
    "shapes={x: '1,3,224,224'}",
    "routes={-spin: [on, off], -mem_arena: off, -threads: [1, 2]}",
    "accuracy={threshold: 1e-3, ignore: [7]}",
    "budget={builds: null, seconds: }",
    "inputs=[{x: a b.npy}]",
]


@pytest.mark.parametrize("start", ["", "\ufeff"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_file_as_people_save_it_equals_the_command_line(tmp_path, start, newline):
    (path := tmp_path / "tune.yaml").write_text(start + YAML, encoding="utf-8", newline=newline)
    config = checked(load_configfile(path))
    assert config == checked(parse_config(FLAGS))
    assert config["routes"].split() == ["-spin=[on|off]", "-mem_arena=off", "-threads=[1|2]"]
    assert config["accuracy"] == {"threshold": 0.001, "ignore": ["7"]}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("shapes: {x: 1,3,224,224}", "shapes has a stray 3, since a comma ends a value"),
        ("shapes: {on: 1x3}", "shapes has the key True. .* in quotes"),
        ("name: off", "name takes text. .* in quotes"),
        ("shapes:\n\tx: 1x3", "whitespace and tab indentation"),
    ],
)
def test_what_yaml_would_misread_is_refused(tmp_path, line, message):
    (path := tmp_path / "tune.yaml").write_text(f"model: m.onnx\n{line}\n")
    with pytest.raises((ConfigError, WorkflowError), match=message):
        checked(load_configfile(path))


def test_only_a_model_has_outputs_to_ignore():
    with pytest.raises(ConfigError, match=r"accuracy\.ignore is only for an ONNX file"):
        checked({"trtexec": "trtexec", "accuracy": {"ignore": "y"}})
