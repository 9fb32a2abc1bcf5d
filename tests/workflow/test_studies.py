import numpy as np
import pytest

from tests import models
from tests.project import ROOT, Project
from tests.workflow.test_onnx_models import QUICK


@pytest.mark.thorough
def test_a_study_that_fails_stops_no_other_and_is_the_only_one_run_again(project):
    np.savez(project.folder / "x.npz", x=np.ones((1, 32)))
    project.config = {
        "model": [models.save(models.mlp(), project.folder / "good.onnx"), "late.onnx"],
        "shapes": {"x": "[1,4]x32"},
        "inputs": ["x.npz"],
        "mode": "baseline",
        "timing": QUICK,
    }
    assert "late-4x32 failed: Cannot read late.onnx" in project.run(ok=False)
    assert [study["name"] for study in project.summary["studies"]] == ["good-1x32", "good-4x32"]
    assert [failure["name"] for failure in project.summary["failures"]] == [
        "late-1x32",
        "late-4x32",
    ]

    models.save(models.mlp(seed=1), project.folder / "late.onnx")
    output = project.run()
    assert "late-1x32: [  0] ok" in output and "good-1x32: [" not in output
    assert len({row["study"] for row in project.trials}) == 4 and not project.summary["failures"]
    project.run(model=["good.onnx"])
    assert len(project.summary["studies"]) == 2


@pytest.mark.thorough
def test_gpus_of_different_models_are_different_studies_side_by_side(project):
    project.install_gpus("NVIDIA Big", "Small", "NVIDIA Big")
    project.env["CUDA_VISIBLE_DEVICES"] = "0,1,2"
    project.use_trtexec(build_s=1).run(cores=4, routes="-a=[on|off] -b=[on|off]")
    devices = {
        study["name"]: study["environment"]["device"] for study in project.summary["studies"]
    }
    assert devices == {"model-Big": "NVIDIA Big", "model-Small": "Small"}
    busy = project.busy()
    assert (len(busy["1"]), len(busy["0"]) + len(busy["2"])) == (3, 3)
    assert any(a < d and c < b for a, b in busy["1"] for c, d in busy["0"] + busy["2"])
    project.assert_no_device_was_shared()


@pytest.mark.thorough
def test_a_store_is_shared_between_directories_at_once_and_later(tmp_path):
    first, second, third = (Project(tmp_path / name) for name in "abc")
    config = {"store": str(tmp_path / "store"), "routes": "-a=[on|off] -b=[on|off]"}
    running = [
        one.use_trtexec(factors={"-a=on": 0.5}, build_s=0.3).start(**config)
        for one in (first, second)
    ]
    for process in running:
        output = process.communicate(timeout=300)[0]
        assert process.returncode == 0, output
    third.use_trtexec(factors={"-a=on": 0.5}).run(**config)
    assert third.new_builds() == []
    assert all(one.study["changes"] == {"-a": "on"} for one in (first, second, third))


def test_one_engine_for_a_mix_of_shapes(project):
    project.install_gpus("Imaginary GPU")
    project.env |= {"PYTHONPATH": str(ROOT / "tests/doubles/site"), "CUDA_VISIBLE_DEVICES": "0"}
    project.config = {
        "model": models.save(models.mlp(), project.folder / "net.onnx"),
        "timing": QUICK,
    }
    output = project.run(shapes={"x": "[1,8]x32"}, mix=[3, 1], routes="-tile=[0|2]", search="fast")
    study = project.study
    assert [(row["shape"], row["weight"]) for row in study["shapes"]] == [
        ("1x32", 0.75),
        ("8x32", 0.25),
    ]
    assert study["changes"] == {"-tile": "2"} and "shape     8x32" in output
    assert all(row["speedup"] > 1 for row in study["shapes"])
