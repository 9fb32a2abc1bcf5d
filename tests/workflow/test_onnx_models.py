"""The workflow on back ends that run the model: ONNX Runtime, and TensorRT on its doubles."""

import runpy

import numpy as np
import pytest

from routetune.cli.export import export
from tests import gpu_models, models
from tests.project import ROOT, thorough

QUICK = {"warmup_seconds": 0.002, "min_seconds": 0.005, "max_seconds": 0.02}


@pytest.fixture
def mlp(project):
    path = models.save(models.mlp(), project.folder / "the model é.onnx")
    project.config = {"model": path, "shapes": {"x": "4x32"}, "search": "fast", "timing": QUICK}
    return project


def builds(project):
    return {path: path.stat().st_mtime_ns for path in project.stored("logs/*.log")}


def test_onnxruntime_is_the_default_without_a_gpu_and_its_engine_loads(mlp):
    output = mlp.run(routes="-optimizer:ConvBNFusion=[on|off] -optimizer:MatMulAddFusion=[on|off]")
    assert "the back end is onnxruntime, on the CPU, since no NVIDIA GPU is visible" in output
    fused, inert = mlp.trial(1), mlp.trial(2)
    assert inert["reason"] == "no effect: the engine equals the default route's"
    assert inert["time_ms"] == mlp.trial(0)["time_ms"]
    assert fused["same_as"] is None
    assert len(fused["timing"]["samples_ms"]) >= 3
    assert fused["timing"]["default"]["median_ms"] > 0

    best = (mlp.folder / mlp.study["engine"]).parent
    assert '/best/load.py")["load"]()' in output and "report    results/report.html" in output
    assert "It needs real samples (--inputs samples/), an accuracy limit" in output
    export(best, mlp.folder / "repository", "m")
    assert (mlp.folder / "repository/m/1/model.onnx").read_bytes() == (
        best / "model.onnx"
    ).read_bytes()
    session = runpy.run_path(str(best / "load.py"))["load"]()
    assert session.run(None, {"x": np.ones((4, 32), np.float32)})[0].shape == (4, 32)
    assert "Nothing to be done" in mlp.run()


@pytest.mark.parametrize("change", ["weights", *thorough("shape", "cores")])
def test_a_changed_study_is_timed_again(mlp, change):
    path = mlp.folder / "external.onnx"
    mlp.run(model=models.save(models.mlp(), path, external=True), routes="-spin=on")
    if change == "weights":
        weights = path.with_name("weights.bin")
        weights.write_bytes(bytes(4) + weights.read_bytes()[4:])
    mlp.run(cores=1 if change == "cores" else 2, shapes={"x": [2 if change == "shape" else 4, 32]})
    assert len(builds(mlp)) == 2


@pytest.mark.thorough
def test_int8_is_tried_only_with_a_threshold_and_real_inputs_and_is_judged_again(mlp):
    np.savez(mlp.folder / "x.npz", x=np.random.default_rng(0).normal(size=(4, 32)))
    cosine = {"algorithm": "cos", "threshold": "1e-2"}
    for config in ({"accuracy": cosine}, {"accuracy": {}, "inputs": ["x.npz"]}):
        mlp.run(budget={"builds": 1}, **config)
        assert "-precision" not in mlp.study["best_route"]

    mlp.run(budget={"builds": 2}, accuracy=cosine, shapes={})
    assert mlp.statuses["-precision=int8"] == "ok"
    mlp.run(routes="-int8=[off|7bit]")
    assert mlp.statuses["-int8=7bit"] == "ok"
    before = builds(mlp)
    mlp.run(accuracy={"algorithm": "lInf", "threshold": 1e-4})
    assert mlp.statuses["-int8=7bit"] == "inaccurate"
    mlp.run(accuracy={}, routes="-int8=[off|7bit]")
    assert mlp.statuses["-int8=7bit"] == "inaccurate"
    assert builds(mlp) == before


@pytest.mark.thorough
def test_a_default_that_misses_the_users_references_stops_the_run(mlp):
    np.savez(mlp.folder / "x.npz", x=np.ones((4, 32)))
    np.savez(mlp.folder / "y.npz", y=np.full((4, 32), -5.0))
    output = mlp.run(ok=False, inputs=["x.npz"], references=["y.npz"])
    assert "The model itself does not give the outputs in `references`: output 'y'" in output
    assert not builds(mlp)


@pytest.mark.thorough
def test_a_fixed_knob_does_not_become_the_reference_of_other_runs(mlp):
    mlp.run(accuracy={"reference": "default"}, routes="-int8=7bit")
    mlp.run(routes="-int8=[off|7bit]")
    assert mlp.trial(0)["loss"] == 0
    assert mlp.statuses["-int8=7bit"] == "inaccurate"


@pytest.mark.thorough
def test_limits_filter_the_candidates(mlp):
    output = mlp.run(ok=False, routes="-spin=[on|off]", limits={"engine_mb": 0.001})
    assert "over limits.engine_mb" in output


def test_the_same_config_uses_tensorrt_where_there_is_a_gpu(mlp):
    mlp.install_gpus("Imaginary GPU", "Imaginary GPU")
    mlp.env["PYTHONPATH"] = str(ROOT / "tests/doubles/site")
    output = mlp.run("--resources", "gpu=2", routes="-tile=[0|2] -crash=[on|off]")
    assert "the back end is tensorrt, since an NVIDIA GPU is visible" in output
    assert mlp.statuses == {"": "ok", "-crash=on": "failed", "-tile=2": "ok"}
    assert mlp.study["changes"] == {"-tile": "2"}
    assert mlp.study["engine"].endswith("best/engine.plan")

    assert "Nothing to be done" in mlp.run()
    for count, variable in enumerate(["FAKE_GPU_NAME", "FAKE_TENSORRT_VERSION"], start=1):
        mlp.env[variable] = "11.9.0.1"
        mlp.run(budget={"builds": 1})
        assert len(builds(mlp)) == 3 + count


@pytest.mark.thorough
def test_a_transformer_gets_the_offline_fusions_unasked(project):
    path = models.save(gpu_models.transformer(layers=3)[0], project.folder / "net.onnx")
    project.run(model=path, timing=QUICK, threads=1, budget={"builds": 16})
    tried = [project.trial(row["index"]) for row in project.trials]
    assert [one["changes"] for one in tried[1:3]] == [{"-fusions": "bert"}, {"-fusions": "gpt2"}]
    assert tried[1]["status"] == "ok" and len(tried) > 3
