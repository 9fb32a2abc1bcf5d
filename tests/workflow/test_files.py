"""What is the user's stays, and what is from an earlier run does not pass for this one's."""

import json
import os
import shutil
import signal
import tempfile
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests import models
from tests.project import thorough
from tests.workflow.test_onnx_models import QUICK

A, B = "-a=[on|off]", "-b=[on|off]"


@pytest.fixture
def tuned(project):
    project.use_trtexec(factors={"-a=on": 0.5, "-b=on": 0.4}).run(routes=A)
    project.new_builds()
    return project


@pytest.fixture
def net(project):
    model = save(project, "a/model.onnx")
    project.config = {
        "model": model,
        "shapes": {"x": "1x32"},
        "timing": QUICK,
        "routes": "-spin=on",
    }
    return project


def save(project, name, seed=0):
    (project.folder / name).parent.mkdir(parents=True, exist_ok=True)
    models.save(models.mlp(seed=seed), project.folder / name)
    return name


def put(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("the user's")
    return path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def winner(project):
    return project.changes(
        json.loads((project.results / "model/best/engine.plan").read_text())["route"]
    )


def assert_failed(project, cause):
    assert project.summary["studies"] == [] and project.trials == []
    assert cause in project.summary["failures"][0]["error"]
    page = (project.results / "report.html").read_text()
    assert cause in page and "faster than" not in page


def test_the_users_files_outlast_a_new_winner(tuned):
    (store,) = (tuned.results / ".store").iterdir()
    beaten = tuned.stored(f"engines/{tuned.trial(1)['route_id']}")[0]
    names = ["best/tokenizer.json", "best/extra/a", "routes/notes.json", "routes/99.json"]
    mine = [put(tuned.results / "model" / name) for name in names]
    mine += [put(store / name) for name in ("engines/mine/a", "engines/.mine/a", "trials/a.json")]
    mine += [put(beaten / "notes"), put(tuned.results / ".runs/mine/a")]
    assert "Nothing to be done" in tuned.run()
    (beaten / "engine.plan").write_text("damaged")
    tuned.run("--forceall")
    assert winner(tuned) == "-a=on"
    tuned.run(routes=f"{A} {B}")
    assert winner(tuned) == "-b=on" and tuned.new_builds() == ["-a=on", "-b=on"]
    assert all(path.read_text() == "the user's" for path in mine)
    assert (beaten / "manifest.json").exists()


@pytest.mark.parametrize(
    "name",
    ["report.html", "model", "model/best/engine.plan", "model/routes/1.json", "model/policy.json"],
)
def test_a_file_in_the_way_is_refused_before_any_build(project, name):
    mine = put(project.results / name)
    assert f"results/{name} is not" in project.use_trtexec().run(ok=False, routes=A)
    assert mine.read_text() == "the user's" and project.new_builds() == []


def test_snakemake_does_not_delete_an_output_that_the_user_has_changed(tuned):
    summary = put(tuned.results / "summary.json")
    for arguments in ((), ("--forceall",), ("--delete-all-output",)):
        assert "would replace it" in tuned.run(*arguments, ok=False)
        assert summary.read_text() == "the user's"
    route = put(tuned.results / "model/routes/1.json")
    assert "routes/1.json was changed" in tuned.run("results/model/routes/1.json", ok=False)
    assert route.read_text() == "the user's"


def test_nor_one_that_appears_during_the_run(project):
    process = project.use_trtexec(faults={"-a=on": "hang"}).start(routes=A)
    project.wait_for(lambda: project.calls("hang"), process)
    mine = put(project.results / "trials.csv")
    os.kill(project.calls("hang")[0]["pids"][0], signal.SIGSEGV)
    assert "results/trials.csv is not from an earlier run" in process.communicate()[0]
    assert process.returncode and mine.read_text() == "the user's"


@pytest.mark.parametrize("gone", ["**/.written", *thorough("**/.runs")])
def test_our_files_are_known_in_a_copy_without_the_store_or_without_receipts(tuned, gone):
    tuned.results.rename(first := tuned.folder / "first")
    shutil.copytree(first, tuned.results, copy_function=shutil.copy)
    for folder in [*tuned.results.glob(gone), tuned.results / ".store"]:
        shutil.rmtree(folder)
    tuned.run(routes=B)
    assert winner(tuned) == "-b=on"


@pytest.mark.parametrize("name", ["results/model/best", *thorough("results", "results/model")])
@pytest.mark.thorough
def test_a_folder_may_be_a_link_to_another_file_system(project, name):
    with tempfile.TemporaryDirectory(dir="/dev/shm" if Path("/dev/shm").is_dir() else None) as far:
        (link := project.folder / name).parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(far)
        project.use_trtexec(factors={"-a=on": 0.5, "-b=on": 0.4}).run(routes=A)
        project.run(routes=B)
        assert link.is_symlink() and winner(project) == "-b=on"
        (project.results / "model/best/engine.plan").unlink()
        project.run()
        assert winner(project) == "-b=on"


def test_the_model_being_tuned_is_not_replaced_though_we_wrote_it(net):
    net.run("merge", "all")
    (net.folder / "model.onnx").symlink_to("results/model/best/model.onnx")
    before = contents(net.results / "model")
    assert "best/model.onnx is an input" in net.run(ok=False, model="model.onnx")
    part = "results/model/parts/0.onnx"
    assert "parts/0.onnx is an input" in net.run("merge", ok=False, model=part, name="model")
    assert contents(net.results / "model") == before


@pytest.mark.parametrize("since", ["new weights", "an edit"])
@pytest.mark.thorough
def test_a_merged_model_is_replaced_only_if_it_is_ours(net, since):
    net.run("merge")
    merged, mine = (
        net.results / "model/merged/model.onnx",
        net.results / "model/merged/model.weights",
    )
    first = merged.read_bytes()
    put(mine)
    shutil.rmtree(net.results / "model/.written")
    if since == "new weights":
        save(net, "a/model.onnx", seed=1)
    else:
        part = onnx.load(path := net.results / "model/parts/0.onnx")
        part.graph.node[0].name = "edited"
        onnx.save(part, path)
    net.run("merge")
    assert merged.read_bytes() != first and mine.read_text() == "the user's"
    put(merged)
    assert "merged/model.onnx was changed" in net.run("merge", ok=False)
    assert merged.read_text() == "the user's"


@pytest.mark.thorough
def test_another_model_of_the_same_name_is_refused_but_new_weights_are_not(net):
    net.run()
    before = contents(net.results / "model/best")
    output = net.run(ok=False, model=save(net, "b/model.onnx", seed=1))
    assert "holds the engine of a/model.onnx, which that of b/model.onnx would replace" in output
    assert contents(net.results / "model/best") == before

    net.folder = net.folder.rename(net.folder.with_name("moved"))
    net.results, net.env["TMPDIR"] = net.folder / "results", str(net.folder)
    net.run(model=str(net.folder / save(net, "a/model.onnx", seed=2)))
    assert "is replaced by that of b/model.onnx" in net.run(model="b/model.onnx", mode="normal")


def test_results_from_before_sources_were_recorded_still_know_their_model(tuned):
    manifest = json.loads((path := tuned.results / "model/best/manifest.json").read_text())
    del manifest["source"]
    path.write_text(json.dumps(manifest))
    shutil.rmtree(tuned.results / ".runs")
    for name in ("request", "verdict", "published"):  # as that release left its run folder
        path = put(tuned.results / f".runs/0123456789ab/{name}.json")
        path.write_text(json.dumps({"name": "model", "config": tuned.config}))
    shutil.rmtree(tuned.results / "model/.written")
    put(tuned.folder / "b/model.onnx")
    tuned.config["trtexec"][3] = "--onnx=b/model.onnx"
    assert "holds the engine of model.onnx" in tuned.run(ok=False)


@pytest.mark.thorough
def test_the_manifest_has_this_runs_losses_where_the_engine_is_the_same(net):
    manifests = []
    for scale in (1, 100):
        np.savez(net.folder / "x.npz", x=np.full((1, 32), scale, np.float32))
        net.run(inputs=["x.npz", {"x": [[1] * 32]}])
        manifests.append(json.loads((net.results / "model/best/manifest.json").read_text()))
    assert manifests[0]["files"] == manifests[1]["files"]
    assert [one["accuracy"]["samples"] for one in manifests] == [1, 2]


@pytest.mark.thorough
def test_a_failed_rerun_leaves_no_success_in_the_summary_or_the_report(tuned):
    good, study = dict(tuned.config), tuned.study
    for fault, cause in [
        ({"serch": "fast"}, "Unknown key"),
        ({"route_file": "gone.txt", "routes": None}, "Cannot read gone.txt"),
        ({"routes": "-aa=on"}, "Unknown knob"),
    ]:
        tuned.run("--dry-run", ok="route_file" in fault, **fault)
        assert tuned.study == study
        tuned.run(ok=False)
        assert_failed(tuned, cause)
        tuned.config = dict(good)
        tuned.run()
        assert tuned.study == study and not tuned.summary["failures"]
    assert tuned.new_builds() == []


def test_a_killed_rerun_leaves_no_summary(tuned):
    tuned.script["faults"] = {"-b=on": "hang"}
    process = tuned.start(routes=B)
    tuned.wait_for(lambda: tuned.calls("hang"), process)
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    assert not list(tuned.results.glob("[!.]*.*")) and winner(tuned) == "-a=on"
