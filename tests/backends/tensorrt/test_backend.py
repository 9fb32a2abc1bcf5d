import json
import runpy
import shutil
import subprocess
import sys
from dataclasses import replace
from importlib import import_module

import pytest

from routetune.backends.base import TrialSpec
from routetune.errors import ConfigError, MachineError, RouteError
from routetune.schemas import problem
from routetune.space.knobs import default_expression, knobs_of
from tests import models
from tests.backends.tensorrt.studies import Study

TUNER = ["-fuse", "-tile", "-crash"]
BUILDER = ["optimization_level", "tiling", "aux_streams", "workspace_mb", "tf32"]


def test_preparing_imports_no_gpu_library(tmp_path):
    code = f"""
import sys
from pathlib import Path
from routetune.backends.tensorrt.backend import TensorRT
from routetune.config import Settings
TensorRT(Settings(model={models.save(models.cnn(), tmp_path / "m.onnx")!r}), Path()).prepare()
assert not {{"tensorrt", "pycuda", "pynvml", "cuda.bindings"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


def test_the_driver_is_checked_before_tensorrt_is_touched(gpu, study):
    gpu.has_driver = False
    for call in (study.backend.identify, study.build, lambda: study.backend.open(study.folder)):
        with pytest.raises(MachineError, match="driver"):
            call()
    assert "tensorrt" not in sys.modules


def test_a_missing_tensorrt_is_the_machines_fault(study):
    sys.modules["tensorrt"] = None
    with pytest.raises(MachineError, match="TensorRT does not load"):
        study.backend.identify()


@pytest.mark.parametrize(
    "version, tuner, lacking",
    [("11.4.0.106", TUNER, None), ("10.16.1", [], None), ("10.3.0", [], "tiling")],
)
def test_each_version_has_its_own_knobs_and_builds(study, monkeypatch, version, tuner, lacking):
    monkeypatch.setenv("FAKE_TENSORRT_VERSION", version)
    identity = study.backend.identify()
    assert problem("knobs", identity.knobs) is None
    knobs = knobs_of(identity.knobs)
    assert list(knobs) == [*tuner, *(f"-builder:{name}" for name in BUILDER if name != lacking)]
    assert len(default_expression(knobs, lossy=False).split()) == len(knobs)
    assert identity.environment["tensorrt"] == version
    assert identity.environment["tuner"] == ("0.1.0" if tuner else "none")
    study.build({"-builder:tf32": "off"})


def test_the_real_database_passes_through(study, data, monkeypatch):
    text = (data / "tensorrt" / "knobs-11.3.json").read_text()
    monkeypatch.setattr(import_module("tensorrt").IBuilderConfig, "all_build_routes", text)
    options = study.backend.identify().knobs["tuner_options"]
    assert options[: -len(BUILDER)] == json.loads(text)["tuner_options"]


def test_builder_settings_stay_out_of_the_build_route(study):
    study.backend.identify()
    route = {"-tile": "2", "-builder:aux_streams": "0", "-fuse": "off"}
    config = import_module("routetune.backends.tensorrt.build").configured(route)
    assert (config.build_route, config.max_aux_streams) == ("-tile=2 -fuse=off", 0)


@pytest.mark.parametrize(
    "route, words",
    [
        ({"-crash": "on"}, "no implementation with -crash=on"),
        ({"-tile": "7"}, "cannot be '7'"),
        ({"-tiles": "1"}, "has no knob -tiles"),
    ],
)
def test_a_bad_route_fails_with_its_reason(study, route, words):
    with pytest.raises(RouteError, match=words):
        study.build(route)


@pytest.mark.parametrize(
    "member, stuck, route",
    [("build_route", "", {"-tile": "1"}), ("max_aux_streams", -1, {"-builder:aux_streams": "2"})],
)
def test_a_value_that_does_not_read_back_fails(study, monkeypatch, member, stuck, route):
    deaf = property(lambda _: stuck, lambda *_: None)
    monkeypatch.setattr(import_module("tensorrt").IBuilderConfig, member, deaf)
    with pytest.raises(RouteError, match="did not take"):
        study.build(route)


def test_a_knob_that_the_compiler_ignores_fails(study, monkeypatch):
    open_knob = {"option": "-tile", "allowed_values": "-tile=int", "default_value": "0"}
    text = json.dumps({"tuner_options": [open_knob]})
    monkeypatch.setattr(import_module("tensorrt").IBuilderConfig, "all_build_routes", text)
    with pytest.raises(RouteError, match="-tile=7: invalid compilation option, ignored"):
        study.build({"-tile": "7"})


def test_a_gpu_lost_in_the_build_is_not_held_against_the_route(gpu, study):
    study.backend.identify()
    gpu.lost = True
    with pytest.raises(MachineError, match="is lost"):
        study.build()


def test_a_full_disk_is_not_held_against_the_route(study):
    folder = study.new_folder()
    (folder / "engine.plan").symlink_to("/dev/full")
    with pytest.raises(MachineError, match="No space left"):
        study.backend.build({}, folder)


def test_the_folder_loads_on_its_own_wherever_it_is_moved(gpu, tmp_path, plugin):
    library = plugin("void *getCreators(int *count) { return 0; }")
    study = Study(tmp_path, models.cnn(), plugins=[library])
    with study.open(), study.open():  # two copies of one plugin library
        pass
    moved = shutil.move(study.build(), tmp_path / "best")
    files = {str(path.relative_to(moved)) for path in moved.rglob("*")}
    plugins = {"plugins", "plugins/00-libmine.so"}
    assert files == {"engine.plan", "load.py", "tuned_on.json", "timing.cache", *plugins}
    assert "routetune" not in (moved / "load.py").read_text()
    load = runpy.run_path(moved / "load.py")["load"]
    registry = import_module("tensorrt").get_plugin_registry()
    registry._libraries.clear()
    assert load().num_io_tensors == 2
    assert len(registry.all_creators) == 1


def test_a_plugin_that_is_no_library_is_the_users_fault(gpu, tmp_path):
    (tmp_path / "lib-bad.so").write_text("not a library")
    study = Study(tmp_path, models.cnn(), plugins=[str(tmp_path / "lib-bad.so")])
    with pytest.raises(ConfigError, match=r"plugins: lib-bad\.so does not load"):
        study.build()


@pytest.mark.parametrize("mode", ["warm", "cold", "batch"])
def test_a_whole_trial_finds_the_faster_route(gpu, tmp_path, mode):
    timing = {"mode": mode, "min_seconds": 0.01, "max_seconds": 0.05, "warmup_seconds": 0.005}
    study = Study(tmp_path, models.cnn(), timing=timing)
    study.backend.set_up(tmp_path)
    default = study.new_folder()
    first = study.backend.trial(TrialSpec({}, "", default, None, lambda _: None), tmp_path)
    order = TrialSpec({"-tile": "2"}, "-tile=2", study.new_folder(), default, lambda _: None)
    second = study.backend.trial(order, tmp_path)
    assert (second.timing["median_ms"], second.timing["default"]["median_ms"]) == (0.8, 1)
    assert second.timing["cuda_graph"] and second.memory_bytes > 1 << 20
    assert second.accuracy["losses"]["y"]["relative"] < 1e-5
    assert first.fingerprint != second.fingerprint
    assert study.backend.memory_in_use() == 0 and not gpu.graphs


def test_only_a_policys_timing_cache_brings_the_same_kernels(gpu, study, capsys):
    def kernels(folder):
        return json.loads((folder / "engine.plan").read_bytes().partition(b"\n")[0])["kernels"]

    first = study.build()
    assert kernels(study.build()) != kernels(first)
    cache = first / "timing.cache"
    workload = replace(study.backend.workload, timing_cache=str(cache))
    study.backend = type(study.backend)(study.backend.settings, study.folder, workload)
    assert kernels(study.build()) == kernels(first)
    gpu.name = "Another GPU"
    assert kernels(study.build()) != kernels(first)
    assert "The kernels are chosen afresh" in capsys.readouterr().out


@pytest.mark.parametrize(
    "card, kinds",
    [
        ((7, 5), set()),
        ((8, 0), {"bf16", "int4_weights"}),
        ((8, 9), {"bf16", "int4_weights", "fp8"}),
    ],
)
def test_a_kind_is_offered_only_on_a_card_that_has_it(gpu, tmp_path, card, kinds):
    gpu.compute_capability = card
    study = Study(tmp_path, models.mlp(width=64), shapes={"x": "2x64"})
    knobs = knobs_of({"tuner_options": study.backend.set_up(tmp_path).knobs})
    assert {*knobs["-precision"].values} & {"bf16", "int4_weights", "fp8"} == kinds


@pytest.mark.parametrize("version, routeless", [("11.4.0.106", False), ("10.16.1", True)])
def test_a_run_says_what_it_cannot_try(study, monkeypatch, version, routeless):
    monkeypatch.setenv("FAKE_TENSORRT_VERSION", version)
    notes = " ".join(study.backend.set_up(study.folder).notes)
    assert ("has no build routes" in notes) == routeless and "`trtexec --fp16`" in notes
