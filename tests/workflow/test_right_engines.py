"""The engine that is handed over is right, as another program finds when it loads it."""

import json
import runpy
import subprocess
import sys

import numpy as np
import onnxruntime as ort
import pytest
from onnx import helper

from routetune.model.sample_sets import held_out
from tests import models
from tests.models import FLOAT, weight
from tests.project import thorough
from tests.workflow.test_onnx_models import QUICK

WIDTH, COS = 512, {"algorithm": "cos", "threshold": 0.01}
SCORE = """
import numpy as np
def closeness(run):
    data = np.load("data.npz")
    ours = run({"x": data["x"]})["y"]
    return -max(np.linalg.norm(a - r) / np.linalg.norm(r) for a, r in zip(ours, data["y"]))
"""


def product():
    node, dims = helper.make_node("MatMul", ["x", "w"], ["y"]), ["n", WIDTH]
    return models.make(
        [node], [("x", FLOAT, dims)], [("y", FLOAT, dims)], {"w": weight(0, WIDTH, WIDTH)}
    )


def normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def with_a_quiet_row(x):
    return x * np.where(np.arange(len(x)) == 5, 0.004, 1)[:, None].astype(np.float32)


def study(project, model, samples, **config):
    (project.folder / "samples").mkdir()
    for number, sample in enumerate(samples):
        np.savez(project.folder / f"samples/{number}.npz", x=sample)
    path = models.save(model, project.folder / "net.onnx")
    project.config = {"model": path, "inputs": "samples", "threads": 1, "timing": QUICK} | config
    return project


def exact(project, x):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return ort.InferenceSession(project.config["model"], options).run(None, {"x": x})[0]


def worst_row(project, x):
    session = runpy.run_path(str(project.results / "net/best/load.py"))["load"]()
    ours, theirs = session.run(None, {"x": x})[0], exact(project, x)
    return (np.linalg.norm(ours - theirs, axis=1) / np.linalg.norm(theirs, axis=1)).max()


def test_a_winner_that_fails_on_a_held_out_sample_gives_way_to_a_safer_one(project):
    samples = [normal(seed, 64, WIDTH) for seed in range(12)]
    odd = held_out(list("abcdefghijkl"))[1][0]
    samples[odd] = with_a_quiet_row(samples[odd])
    routes = "-precision=[keep|int8|int8_rows]"
    study(project, product(), samples, accuracy=COS, routes=routes, search="fast")
    project.config["constraints"] = ["-precision != int8_rows"]
    output = project.run()
    if project.statuses["-precision=int8"] == "ok":
        pytest.skip("int8 is no faster here, so it never led")
    (refuted,) = (row for row in project.trials if row["status"] == "inaccurate")
    assert f"row [5] on sample {odd} ({odd}.npz)" in refuted["reason"]
    assert "it passed the search's check, but with the held-out samples, output" in output

    output = project.run(constraints=[])
    assert worst_row(project, with_a_quiet_row(normal(99, 64, WIDTH))) < 0.14
    accuracy = project.study["accuracy"]
    assert (accuracy["samples"], accuracy["held_out"]) == (12, 6)
    assert accuracy["bound"]["most"] >= 1 - 0.05 ** (1 / 6)
    assert "It rests on 12 samples, of which 6 were held out" in output

    np.savez(project.folder / "samples/new.npz", x=normal(50, 64, WIDTH))
    project.run(budget={"builds": 1})
    assert project.study["accuracy"]["samples"] == 13


def test_neither_a_run_nor_its_engine_starts_onnx_runtimes_telemetry(project):
    del project.env["ORT_DISABLE_TELEMETRY"]
    project.env["XDG_CACHE_HOME"] = project.env["HOME"] = str(project.folder / "home")
    study(project, product(), [normal(0, 1, WIDTH)], routes="-spin=on").run()
    loading = [sys.executable, "-c", "import load; load.load()"]
    subprocess.run(loading, cwd=project.results / "net/best", env=project.env, check=True)
    assert not [*project.folder.rglob("Microsoft"), *project.folder.rglob(".ses")]


def test_rows_that_are_only_wrong_together_fail_at_the_declared_batch(project):
    rows = [normal(n, 1, WIDTH) * level for n, level in enumerate(np.geomspace(0.005, 1, 8))]
    shapes = {"x": {"min": [1, WIDTH], "opt": [1, WIDTH], "max": [8, WIDTH]}}
    study(project, product(), rows, accuracy=COS, shapes=shapes)
    project.run(routes="-int8=[off|on]", search="fast")
    assert f"'x' at 8x{WIDTH}" in project.trial(1)["reason"]
    assert worst_row(project, np.concatenate(rows).astype(np.float32)) < 1e-4


def test_a_declared_shape_that_the_model_cannot_take_is_refused(project):
    node, dims = helper.make_node("Add", ["x", "places"], ["y"]), ["n", 4]
    model = models.make(
        [node], [("x", FLOAT, dims)], [("y", FLOAT, dims)], {"places": weight(0, 3, 4)}
    )
    study(
        project, model, [normal(0, 3, 4)], shapes={"x": {"min": "3x4", "opt": "3x4", "max": "9x4"}}
    )
    assert "does not run on a sample that was made from yours, with 'x' at 9x4" in project.run(
        ok=False
    )


@pytest.mark.thorough
def test_a_default_route_that_rounds_the_activations_is_repaired(project):
    table = np.random.default_rng(0).integers(-127, 128, (64, 64), np.int8)
    table[::32] = 0  # so the loud inputs there matter only to a quantizer of activations
    nodes = [
        helper.make_node("DequantizeLinear", ["table", "scales"], ["w"], axis=1),
        helper.make_node("MatMul", ["x", "w"], ["y"]),
    ]
    ports = [[(name, FLOAT, ["n", 64])] for name in "xy"]
    model = models.make(
        nodes, *ports, {"table": table, "scales": np.full(64, 1e-3, np.float32)}, 21
    )
    loud = np.where(np.arange(64) % 32, 1, 50).astype(np.float32)
    study(project, model, [normal(n, 8, 64) * loud for n in range(4)], routes="-spin=on")
    output = project.run()
    assert worst_row(project, normal(9, 8, 64) * loud) < 1e-3
    ((knob, value),) = project.study["repair"]["changes"].items()
    assert f"the default route needs {knob}={value}" in output
    logs = {path: path.stat().st_mtime_ns for path in project.stored("logs/*.log")}
    project.run(seed=1)
    assert {path: path.stat().st_mtime_ns for path in project.stored("logs/*.log")} == logs
    assert project.study["repair"]["changes"] == {knob: value}


def test_a_default_route_that_does_not_build_is_repaired(project):
    project.use_trtexec(knobs={"-a": ["off", "on"], "-b": ["off", "on"]}, factors={"-a=on": 0.5})
    project.script["faults"] = {"-b=off": "SIGSEGV"}
    project.run(routes="-a=[off|on] -b=[off|on]")
    assert project.study["repair"]["changes"] == {"-b": "on"}
    assert "signal 11" in project.study["repair"]["reason"]
    assert project.study["best_route"] == "-a=on -b=on"


@pytest.mark.parametrize("accuracy", [{}, *thorough(COS, {"algorithm": "top1", "threshold": 0.1})])
def test_a_model_that_does_not_give_the_users_references_stops_the_run(project, accuracy):
    study(project, product(), [normal(n, 2, WIDTH) for n in range(6)], accuracy=accuracy)
    odd = held_out(list("abcdef"))[1][0]
    for n in range(6):
        np.save(
            project.folder / f"y{n}.npy",
            exact(project, normal(n, 2, WIDTH)) * (1 + 0.3 * (n == odd)),
        )
    output = project.run(references="y*.npy", ok=False)
    assert "The model itself does not give the outputs in `references`" in output
    assert f"sample {odd}" in output
    assert not project.stored("engines/*")


@pytest.mark.thorough
def test_the_users_function_decides_and_its_data_is_watched(project):
    study(project, product(), [], routes="-precision=[keep|int8]", search="fast")
    del project.config["inputs"]  # what the function runs serves as the samples
    (project.folder / "score.py").write_text(SCORE)
    even = normal(0, 64, WIDTH)
    for x, status in [(even, "ok"), (with_a_quiet_row(even), "inaccurate")]:
        np.savez(project.folder / "data.npz", x=x, y=exact(project, x))
        project.run(accuracy={"evaluate": "score.py:closeness", "threshold": 0.1})
        assert project.statuses["-precision=int8"] == status
        assert project.study["accuracy"]["metric"] == "score"
    assert "the score drops by" in project.trial(1)["reason"]
    (project.folder / "score.py").write_text("def closeness(run):\n    return 1 / 0\n")
    assert "score.py:closeness fails at line 2: ZeroDivisionError" in project.run(ok=False)
    assert not (project.folder / "__pycache__").exists()


def test_a_stored_trial_that_lacks_todays_check_gets_it_before_it_wins(project):
    samples = [with_a_quiet_row(normal(seed, 64, WIDTH)) for seed in range(2)]
    study(project, product(), samples, accuracy=COS, routes="-int8=[off|on]", search="fast").run()
    for path in [*project.stored("trials/*.json"), *project.stored("engines/*/manifest.json")]:
        stored = json.loads(path.read_text())
        stored["accuracy"] = {
            key: stored["accuracy"][key] for key in ("losses", "fault", "reproducible")
        }
        if stored.get("route"):
            stored["timing"]["median_ms"] /= 10  # so that it leads on any machine
        path.write_text(json.dumps(stored))
    project.run(seed=1)
    assert project.statuses["-int8=on"] == "inaccurate"
    assert worst_row(project, samples[0]) < 1e-4
