import os
import re

import pytest

from routetune.cli.doctor import machine
from routetune.cli.doctor.finding import Status
from tests.doubles.swap import SITE, TOOLS
from tests.project import ROOT

PLUGINS = """
import ctypes
from routetune.plugin import BackendPlugin

class Crashing(BackendPlugin):
    implementation = "theirs:Backend"
    keys, model_key, remedy = {"thing": {}}, "thing", "Get a newer one."

class Absent(BackendPlugin):
    libraries, remedy = ("not_installed",), "Get it."

def Backend(*_):
    print("last words", flush=True)
    ctypes.string_at(0)
"""


INEXACT = """
import os
from routetune.backends.onnxruntime import backend
from routetune.plugin import BackendPlugin

class Plugin(BackendPlugin):
    implementation = "inexact:Backend"

class Backend(backend.OnnxRuntime):
    computes_in = "float16"

    def open(self, folder):
        opened = super().open(folder)
        exact, factor = opened.infer, float(os.environ["FACTOR"])
        opened.infer = lambda inputs: {name: y * factor for name, y in exact(inputs).items()}
        return opened
"""


def statuses(output):
    return {name: status for status, name in re.findall(r"^(\w+) +(\S+) back end ", output, re.M)}


def add_plugins(shell, *entries):
    (info := shell.folder / "site/theirs-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: theirs\nVersion: 1\n")
    (info / "entry_points.txt").write_text("\n".join(["[routetune.backends]", *entries]))
    (info.parent / "theirs.py").write_text(PLUGINS)
    shell.env["PYTHONPATH"] += f":{info.parent}:{ROOT / 'examples/plugin'}"


def add_program(folder, name, script):
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)


@pytest.fixture
def shell(shell, tmp_path):
    (tmp_path / "tmp").mkdir()
    shell.env |= {"TMPDIR": str(tmp_path / "tmp")}
    add_program(shell.folder / "bin", "sinfo", "echo '(null)'")
    add_program(shell.folder / "bin", "sacct", "")
    return shell


@pytest.mark.thorough
def test_every_back_end_builds_and_times_its_example(shell):
    shell.install_gpus("Imaginary GPU", "Imaginary GPU")
    add_plugins(shell, "absent = theirs:Absent")
    # The real TensorRT-RTX would find no real GPU.
    hiding = "import sys; sys.modules['tensorrt_rtx'] = None"
    (shell.folder / "site/sitecustomize.py").write_text(hiding)
    shell.env["PYTHONPATH"] += f":{SITE}"
    shell.env["PATH"] += f":{TOOLS}"
    output = shell("routetune doctor")
    found = statuses(output)
    working = ("cuda", "onnxruntime", "opencl", "openvino", "tensorrt", "trtexec")
    assert {found[name] for name in working} == {"ok"}
    assert found["absent"] == "skipped"
    assert "2 x Imaginary GPU" in output and "A model goes to tensorrt" in output


@pytest.mark.thorough
@pytest.mark.parametrize(("factor", "status"), [("1.0005", 0), ("2", 1)])
def test_rounding_as_in_tf32_passes_and_wrong_outputs_fail(shell, factor, status):
    add_plugins(shell, "inexact = inexact:Plugin")
    (shell.folder / "site/inexact.py").write_text(INEXACT)
    shell.env["FACTOR"] = factor
    assert ("is wrong" in shell("routetune doctor inexact", status)) == bool(status)


def test_plugins_are_tried_and_a_faulty_one_harms_no_other(shell):
    entries = ["crashing = theirs:Crashing", "broken = gone:Plugin", "absent = theirs:Absent"]
    add_plugins(shell, *entries, "dense = routetune_example:DensePlugin")
    before = {*shell.folder.iterdir(), shell.folder / "script.json"}
    output = shell("routetune doctor crashing broken absent dense", status=1)
    assert statuses(output) == dict.fromkeys(["crashing", "broken", "absent"], "FAILED") | {
        "dense": "ok"
    }
    assert re.search(r"Segmentation fault.*\n +last words\n.*Get a newer one\.", output)
    assert "-> Get it." in output and re.search(r"runs in [\d.e-]+ ms", output)
    assert set(shell.folder.iterdir()) == before


@pytest.mark.parametrize(
    ("script", "visible", "status", "words"),
    [
        ("echo '0, GPU-a, L4, 550.1'", "0", Status.OK, "550.1, with 1 x L4"),
        ("echo '0, GPU-a, L4, 550.1'", "3", Status.FAILED, "has 3, which"),
        ("echo '0, GPU-a, L4, 550.1'", "", Status.SKIPPED, "lists no GPU"),
        ("echo No devices were found; exit 6", "0", Status.SKIPPED, "lists no GPU"),
        ("echo Driver/library version mismatch; exit 18", "0", Status.FAILED, "version mismatch"),
    ],
)
def test_the_driver(tmp_path, monkeypatch, script, visible, status, words):
    add_program(tmp_path, "nvidia-smi", script)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    finding = machine.driver()
    assert (finding.status, bool(finding.fix)) == (status, status is Status.FAILED)
    assert words in finding.text


@pytest.mark.parametrize(
    ("script", "status", "words"),
    [
        ("echo 'gpu:a100-80gb:4(S:0-1),gpu:1g.5gb:7\n(null)'", Status.OK, ": 1g.5gb, a100-80gb."),
        ("echo 'gpu:4(S:0)'", Status.OK, "no named type"),
        ("echo Could not establish a configuration source; exit 1", Status.SKIPPED, "no cluster"),
        ("echo Unable to contact slurm controller; exit 1", Status.FAILED, "Unable to contact"),
    ],
)
def test_slurm(tmp_path, monkeypatch, script, status, words):
    for name, text in (("sbatch", ""), ("sacct", ""), ("sinfo", script)):
        add_program(tmp_path, name, text)
    monkeypatch.setenv("PATH", str(tmp_path))
    finding = machine.slurm()
    assert finding.status is status and words in finding.text
