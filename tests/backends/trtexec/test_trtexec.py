"""The back end's own reading of a command, with no workflow around it."""

import json
import shutil
import subprocess
from dataclasses import replace
from operator import methodcaller
from pathlib import Path

import pytest
from onnx import TensorProto

from routetune.backends.base import TrialSpec
from routetune.backends.trtexec.backend import Trtexec
from routetune.config import Settings
from routetune.errors import ConfigError, MachineError, RouteError
from routetune.execution.remote import run_apart
from routetune.execution.worker import BackendSpec, Task
from routetune.files import file_digest
from tests import models
from tests.project import REFERENCES, Project

LIMIT = "--accuracyThreshold=0.1"


@pytest.fixture
def backend(tmp_path, monkeypatch):
    project = Project(tmp_path / "work").use_trtexec()
    monkeypatch.chdir(project.folder)
    for name in ("PATH", "FAKE_TRTEXEC", "CUDA_VISIBLE_DEVICES"):
        monkeypatch.setenv(name, project.env[name])
    monkeypatch.setenv("LD_LIBRARY_PATH", "lib")
    Path("lib").mkdir()
    Path("lib/libmine.so").write_text("a plugin")

    def make(*flags, program=None, **script):
        Path("script.json").write_text(json.dumps(project.script | script))
        start = [program] if program else project.config["trtexec"]
        return Trtexec(Settings.of({"trtexec": [*start, *flags]}), tmp_path)

    return make


@pytest.mark.parametrize(
    ("kind", "references", "gap"),
    [
        (TensorProto.INT32, "y:y.bin,z:y.bin", None),
        (TensorProto.INT64, "y:y.bin,z:y.bin", "does not compare int64"),
        (TensorProto.BFLOAT16, "y:y.bin,z:y.bin", "does not compare bfloat16"),
        (TensorProto.BOOL, "y:y.bin,z:y.bin", "does not compare bool"),
        (TensorProto.FLOAT, "y:y.bin", "has no file for it"),
        (TensorProto.FLOAT, "y:y.bin,zz:y.bin", "has no file for it"),
    ],
)
def test_lossy_knobs_need_every_output_checked(backend, kind, references, gap):
    ports = [("y", TensorProto.FLOAT, [1]), ("z", kind, [1])]
    models.save(models.make([], ports, ports), "model.onnx")
    workload = backend(REFERENCES[0], f"--loadRefOutputs={references}", LIMIT).prepare()
    assert (workload.lossy, workload.outputs) == (gap is None, ["y", "z"])
    assert gap in workload.details["notes"][0] if gap else not workload.details["notes"]


@pytest.mark.parametrize(
    "flag",
    [
        "--exportTimes=model.onnx",
        "--exportOutput=y.bin",
        "--timingCacheFile=weights.bin",
        "--exportProfile=soft",
        "--exportLayerInfo=hard",
        "--saveEngineSo=lib/../lib/libmine.so",
        "--saveDebugTensors=a:new.bin,'b:0':x.bin",
        "--dumpRawBindingsToFile --loadRefOutputs=z:z.output.1.8.fp32.raw",
    ],
)
def test_no_flag_may_write_what_the_study_reads(backend, flag):
    models.save(models.mlp(), "model.onnx", external=True)
    Path("soft").symlink_to("weights.bin")
    Path("hard").hardlink_to("x.bin")
    for name in ("z.output.1.8.fp32.raw", "times.json"):
        Path(name).touch()
    flags = [*REFERENCES, "--staticPlugins=libmine.so"]
    backend(*flags, "--exportTimes=times.json", "--dumpRawBindingsToFile").prepare()
    with pytest.raises(ConfigError, match=f"{flag.split()[0].partition('=')[0]} would overwrite"):
        backend(*flags, *flag.split()).prepare()


def test_the_gpu_is_known_without_nvidia_smi(backend):
    assert backend(gpu="Another").identify().environment["device"] == "Another"


@pytest.mark.parametrize(
    ("flags", "script", "error", "cause"),
    [
        (["--fp16"], {}, ConfigError, "^Unknown option: --fp16. .* sets the precision"),
        ([], {"unknown": ["--helpBuildRoute"]}, MachineError, r"^Unknown option: --help.* 11\.1"),
        (REFERENCES[1:], {}, MachineError, "^--loadRefOutputs requires --loadInputs"),
        (["--dynamicPlugins=libgone.so"], {}, ConfigError, "libgone.so is neither in"),
    ],
)
def test_what_trtexec_refuses_is_named_without_its_help(backend, flags, script, error, cause):
    with pytest.raises(error, match=cause):
        backend(*flags, **script).identify()


def test_a_refusal_that_only_a_build_meets_comes_first_too(backend, tmp_path):
    spec = BackendSpec(replace(backend(*REFERENCES).settings, backend="trtexec"), tmp_path)
    trial = methodcaller("trial", TrialSpec({}, "", tmp_path, None, {}.get), tmp_path)
    (log := tmp_path / "log").write_text("[E] of an earlier trial\n")
    with pytest.raises(RouteError, match=r"^--accuracyThreshold .* \(trtexec exited with status 1"):
        run_apart(Task(spec, trial, log), {})
    assert "A line of the help" in log.read_text()


def test_a_slice_that_nvidia_smi_does_not_list_is_still_checked_at_each_trial(backend, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "MIG-unlisted")
    assert backend(gpu="A100 MIG 1g.5gb").environment()["device"] == "A100 MIG 1g.5gb"


def test_a_study_with_no_plugin_from_the_loader_keeps_its_identity(backend, monkeypatch):
    Path("libhere.so").write_text("a plugin too")
    monkeypatch.setenv("LD_LIBRARY_PATH", "lib:")  # an empty entry is the working directory
    made = backend("--staticPlugins=lib/libmine.so", "--plugins=libhere.so", program="true")
    mine, here = (file_digest(Path(name)) for name in ("lib/libmine.so", "libhere.so"))
    flags = [f"--staticPlugins={mine}", f"--plugins={here}"]
    assert made.prepare().identity == {"flags": flags, "weights": []}
    assert "plugins" not in made.environment()


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_a_plugin_is_the_one_that_the_loader_would_take(backend, monkeypatch):
    def compile(output, source, *options):
        subprocess.run(["cc", "-xc", "-", "-o", output, *options], input=source, check=True)

    Path("own").mkdir()
    compile("own/libmine.so", b"int nvinfer;", "-shared")
    compile("lib/libmine.so", b"int other;", "-shared")
    for tags, folder in (("disable", "own"), ("enable", "lib")):  # RPATH, and then RUNPATH
        compile("tool", b"int main() {}", f"-Wl,-rpath,$ORIGIN/own,--{tags}-new-dtags")
        found = backend("--staticPlugins=libmine.so", program="./tool").environment()["plugins"]
        assert found == f"libmine.so {file_digest(Path(folder, 'libmine.so'))[:16]}"
    for folder in ("own", "lib"):
        monkeypatch.setenv("LD_PRELOAD", f"{folder}/libmine.so")
        assert ("plugins" in backend().environment()) == (folder == "own")
