"""`verify` and `apply` on real engines.

Speed is judged only on the stand-ins for a GPU, whose clocks are simulated.
"""

import json
import re
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import routetune
from routetune.files import file_stamp
from routetune.study.comparing import compare
from routetune.study.source import model_digest
from tests import models
from tests.backends.tensorrt.studies import Study
from tests.doubles.swap import doubles
from tests.project import ROOT
from tests.shipping.conftest import (
    QUICK,
    edit_manifest,
    enter,
    on_the_fake_gpu,
    reseal,
    with_mlp,
    write_samples,
)
from tests.shipping.folders import LIMIT, deliver

thorough = pytest.mark.thorough


def test_a_copy_fails_on_samples_that_break_its_studys_limit(int8, copy, tmp_path):
    write_samples(tmp_path / "spiky", 5, seed=1, outlier=500)
    before = {path: file_stamp(path) for path in (copy, *copy.rglob("*"))}
    found = routetune.verify(copy, model=int8 / "net.onnx", inputs=tmp_path / "spiky")
    check = found.checks["accuracy"]
    assert (found.outcome, check.status) == ("failed", "failed"), found
    assert check.figures["samples"] == 5 and ".npz), over 0.01" in check.text
    assert {path: file_stamp(path) for path in (copy, *copy.rglob("*"))} == before


def test_an_engine_that_is_right_but_no_faster_than_the_default_fails(project, monkeypatch):
    enter(on_the_fake_gpu(project), monkeypatch)
    with doubles():
        study = Study(project.folder, models.mlp(), shapes={"x": "4x32"})
        terms = {"model": "model.onnx", "accuracy": {}, "timing": QUICK}
        made = {"model": model_digest("model.onnx"), "build": partial(study.backend.build, {})}
        deliver(Path("best"), backend="tensorrt", settings=terms, **made)
    found = routetune.verify("best")
    assert [check.status for check in found.checks.values()] == [*["passed"] * 3, "failed"], found
    assert found.checks["speed"].figures["speedup"] == pytest.approx(1)


@thorough
def test_a_lossy_engine_passes_on_samples_like_its_own_but_not_on_none(int8, copy, tmp_path):
    model = int8 / "net.onnx"
    assert "Give some with --inputs" in routetune.verify(copy, model=model).checks["accuracy"].text
    write_samples(tmp_path / "fresh", 5, seed=1, rows=3)
    assert routetune.verify(copy, model=model, inputs=tmp_path / "fresh")


@thorough
def test_on_another_processor_the_portable_model_is_what_is_checked(int8, copy):
    tuned_on = json.loads((copy / "tuned_on.json").read_text())
    (copy / "tuned_on.json").write_text(json.dumps(tuned_on | {"onnxruntime": "0.1"}))
    models.save(models.mlp(seed=1), copy / "portable/model.onnx")
    shutil.copy(copy / "portable/model.onnx", copy / "portable/unsigned.onnx")
    reseal(copy)
    found = routetune.verify(copy, model=int8 / "net.onnx", inputs=int8 / "samples")
    assert found.checks["accuracy"].status == "failed"
    assert "uses its portable model" in found.notes[-1]


@thorough
def test_a_folder_that_records_no_limit_is_not_failed_by_a_guess(int8, copy):
    edit_manifest(copy, lambda manifest: [manifest.pop(key) for key in ("study", "source")])
    given = {"model": int8 / "net.onnx", "inputs": int8 / "samples", "skip": "speed"}
    assert routetune.verify(copy, **given).outcome == "incomplete"
    assert routetune.verify(copy, **given, accuracy=LIMIT)


@thorough
def test_an_engine_that_is_no_longer_faster_or_does_not_load_fails(project, monkeypatch):
    on_the_fake_gpu(project).run(routes="-tile=[0|2]", model=str(project.folder / "net.onnx"))
    enter(project, monkeypatch)
    best = Path("results/net/best")
    assert str(project.folder.parent) not in (best / "manifest.json").read_text()
    found = routetune.verify(best)
    assert found.checks["accuracy"].figures["origin"] == "study"
    write_samples(Path("fresh"), 2)
    low, high = found.checks["speed"].figures["speedup_interval"]
    assert found and 1 < low <= high, found

    (default,) = (e for e in project.stored("engines/*") if not _same_engine(e, best))
    shutil.copy(default / "engine.plan", best)
    reseal(best)
    found = routetune.verify(best, inputs="fresh")
    assert found.checks["accuracy"].status == "passed"
    assert found.checks["speed"].status == "failed" and "no longer faster" in str(found)

    (best / "engine.plan").write_text("no engine")
    reseal(best)
    found = routetune.verify(best, inputs="fresh")
    assert [found.checks[name].status for name in ("accuracy", "speed")] == ["failed"] * 2


def _same_engine(one, other):
    return (one / "engine.plan").read_bytes() == (other / "engine.plan").read_bytes()


@thorough
def test_the_speed_is_taken_at_the_studys_shape_whatever_the_first_sample(project, monkeypatch):
    on_the_fake_gpu(project)
    np.savez(project.folder / "samples/9.npz", x=np.ones((2, 32), np.float32))
    project.run(routes="-tile=[0|2]")
    enter(project, monkeypatch)
    write_samples(Path("fresh"), 2, rows=3)
    found = routetune.verify("results/net/best", inputs="fresh")
    assert found and found.checks["speed"].figures["timed_at"] == {"x": [4, 32]}, found


@thorough
def test_openvino_with_a_score_of_the_users_own(project, monkeypatch):
    pytest.importorskip("openvino")
    score = "import numpy as np\ndef score(run):\n print('noise')\n"
    score += " return float(run({'x': np.ones((4, 32))})['y'].mean())\n"
    (project.folder / "score.py").write_text(score)
    accuracy = {"evaluate": "score.py:score", "threshold": 0.05}
    with_mlp(project).run(backend="openvino", mode="baseline", accuracy=accuracy)
    enter(project, monkeypatch)
    monkeypatch.chdir("samples")
    found = routetune.verify("../results/net")
    assert found and found.checks["accuracy"].figures["metric"] == "score", found


@thorough
def test_trtexec_is_timed_and_its_accuracy_is_said_to_be_unchecked(project, monkeypatch):
    project.use_trtexec(factors={"-a=on": 0.5}).run(routes="-a=[off|on]")
    enter(project, monkeypatch)
    found = routetune.verify("results/model/best")
    assert found.outcome == "incomplete" and found.checks["speed"].status == "passed", found
    assert "checks outputs only as it builds" in found.checks["accuracy"].text


@thorough
def test_a_policy_is_applied_from_python_verified_and_compared(project, monkeypatch):
    on_the_fake_gpu(project).run(routes="-tile=[0|2]")
    enter(project, monkeypatch)
    models.save(models.mlp(seed=1), "retrained.onnx")
    write_samples(Path("fresh"), 2, seed=1)
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/shipping.md").read_text(), re.S)
    exec(example, names := {})
    study, found = names["study"], names["found"]
    assert (study["fixed"], study["builds"]) == ({"-tile": "2"}, 1)
    assert found and found.checks["speed"].status == "passed", found
    assert compare(Path("results/net"), Path("results/retrained"))["outcome"] == "same"
    models.save(models.mlp(layers=3), "deeper.onnx")
    with pytest.raises(routetune.RoutetuneError, match="does not fit"):
        routetune.apply("results/net", "deeper.onnx")


@thorough
def test_the_targets_apply_and_verify(project):
    with_mlp(project).run(routes="-precision=int8", accuracy=LIMIT)
    models.save(models.mlp(seed=1), project.folder / "retrained.onnx")
    output = project.run("apply", model="retrained.onnx", policy="results/net/policy.json")
    assert "the policy results/" in output and "the default route" not in output
    assert project.study["mode"] == "normal"

    write_samples(project.folder / "fresh", 5, seed=1)
    write_samples(project.folder / "spiky", 5, seed=1, outlier=500)
    verified = project.results / ".runs/retrained/verified.json"
    output = project.run("apply", "verify", verify={"inputs": "fresh"})
    assert json.loads(verified.read_text())["checks"]["accuracy"]["figures"]["samples"] == 5
    assert "[  0]" not in output and "is applied" in output
    output = project.run("apply", "verify", ok=False, verify={"inputs": "spiky"})
    assert "FAILED     accuracy" in output and not verified.exists()
    assert project.study["engine"] == "results/retrained/best/model.onnx"


@thorough
def test_a_rule_of_the_users_own_ships_only_what_is_verified(project):
    config = with_mlp(project).config | {"mode": "baseline", "verify": {"inputs": "fresh"}}
    (project.folder / "Snakefile").write_text(_OWN_WORKFLOW % (str(ROOT / "Snakefile"), config))
    command = [sys.executable, "-m", "snakemake", "-c1", "--nolock"]

    def run():
        return subprocess.run(command, cwd=project.folder, env=project.env, capture_output=True)

    assert (ended := run()).returncode == 0, ended.stderr.decode()
    (shipped := project.folder / "shipped").unlink()
    assert run().returncode == 0 and shipped.exists()
    shipped.unlink()
    np.savez(project.folder / "fresh/0.npz", z=np.ones(3))
    assert b"not verified" in run().stderr and not shipped.exists()


_OWN_WORKFLOW = """
module routetune:
    snakefile: %r
    config: %r
    prefix: "tuned"

use rule * from routetune as tune_*

rule collect:
    output: directory("fresh")
    shell: "cp -r samples fresh"

rule ship:
    default_target: True
    input: "tuned/results/.runs/net/verified.json"
    output: touch("shipped")
"""
