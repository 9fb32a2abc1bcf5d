import json

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from routetune.model.precision.quantizers import products_overflow
from tests import graphs, models
from tests.project import ROOT
from tests.workflow.test_onnx_models import QUICK

LOWERED = "-precision=int8 -precision:1=keep -precision:2.0=int8_rows"


@pytest.fixture
def net(project):
    for number, sample in enumerate(graphs.samples()):
        np.savez(project.folder / f"{number}.npz", **sample)
    project.config = {
        "model": save(project, "net"),
        "inputs": [f"{number}.npz" for number in range(4)],
        "accuracy": {"algorithm": "cos", "threshold": 0.01},
        "timing": QUICK,
    }
    return project


def save(project, name, seed=0, blocks=("residual",) * 3):
    return models.save(graphs.Graph(seed).model(blocks), project.folder / f"{name}.onnx")


def engine_gives(project, sample):
    return graphs.run(project.folder / project.study["engine"], sample)["y"]


@pytest.mark.thorough
def test_parts_are_split_edited_merged_and_tuned(net):
    assert "has 4 parts. 3 are tunable" in net.run("split")
    assert not (net.results / "summary.json").exists()
    assert "Its outputs equal the original's" in net.run("merge")
    net.run(mode="baseline")
    assert len(net.trials) == 1 and not (net.results / "net/policy.json").exists()
    sample = graphs.samples()[0]
    before = engine_gives(net, sample)

    part = onnx.load(path := net.results / "net/parts/1.onnx")
    table = part.graph.initializer[0]
    table.CopyFrom(numpy_helper.from_array(-numpy_helper.to_array(table), table.name))
    onnx.save(part, path)
    assert "since 1.onnx is edited" in net.run()
    output = net.run("split", "merge")
    assert "Your edits to 1.onnx are kept" in output and "differ from the original's" in output
    edited = graphs.run(net.results / "net/merged/model.onnx", sample)["y"]
    np.testing.assert_allclose(engine_gives(net, sample), edited, atol=1e-5)
    assert not np.allclose(edited, before, atol=1e-2)

    save(net, "net", seed=1)
    assert "1.onnx is edited, but it is a part of another model" in net.run("split", ok=False)
    assert onnx.load(path) == part


@pytest.mark.thorough
def test_parts_of_an_earlier_model_are_replaced_and_other_files_stay(net):
    net.run("split")
    (net.results / "net/parts/notes.txt").write_text("mine")
    save(net, "net", blocks=["residual"] * 2)
    assert "has 3 parts" in net.run("split")
    found = {path.name for path in (net.results / "net/parts").iterdir()}
    assert found == {"0.onnx", "1.onnx", "2.onnx", "inputs", "parts.json", "notes.txt"}


def test_a_policy_is_applied_to_new_weights_with_one_build_or_refused(net):
    net.run(routes=LOWERED)
    policy = json.loads((net.results / "net/policy.json").read_text())["model"]
    assert policy["attributes"] == ["accuracy_depends_on_batch", "lossy", "reproducible"]
    assert policy["children"][1]["attributes"] == ["reproducible"]

    applied = {"mode": "normal", "policy": "results/net/policy.json"}
    output = net.run(model=save(net, "retrained", seed=1), **applied)
    assert "policy.json is applied" in output and "the default route" not in output
    assert "the policy results/net/policy.json: " in output and "operators run in INT8" in output
    assert net.study["builds"] == 1 and 0 < net.study["accuracy"]["loss"] < 0.01
    built = [node.op_type for node in onnx.load(net.folder / net.study["engine"]).graph.node]
    assert built.count("DynamicQuantizeMatMul") == 4 and built.count("ReduceMax") == 1

    output = net.run(ok=False, accuracy={"algorithm": "cos", "threshold": 1e-9})
    assert "The policy fails the accuracy check on this model" in output
    assert "needs real samples" in net.run(ok=False, accuracy={})
    own = {"threshold": 1, "reference": "default"}
    assert "checked against its own outputs" in net.run(ok=False, accuracy=own)
    other = save(net, "other", blocks=["residual", "residual", "masked"])
    assert "does not fit: it is for a model of 4 parts" in net.run(ok=False, model=other)


def test_auto_bisects_the_candidates_and_screens_on_a_part(project):
    model, rng = models.mlp(layers=4, width=256), np.random.default_rng(0)
    for number in range(4):
        np.savez(project.folder / f"{number}.npz", x=rng.normal(size=(64, 256)))
    project.config = {
        "model": models.save(model, project.folder / "net.onnx"),
        "inputs": [f"{number}.npz" for number in range(4)],
        "timing": QUICK,
    }
    threshold = 4.5e-4 if products_overflow() else 1e-4  # where weights have 7 bits
    project.run(
        accuracy={"algorithm": "cos", "threshold": threshold},
        budget={"builds": 22},
        constraints=["-level != none"],
    )
    trials = project.trials
    assert project.statuses["-precision=int8"] == "inaccurate"
    whole = [row for row in trials if "-screened_part" not in row["route"]]
    assert any(row["status"] == "ok" and "-precision" in row["changes"] for row in whole)
    assert len(whole) < len(trials) <= 22
    assert "-screened_part" not in project.study["best_route"]
    assert project.study["accuracy"]["loss"] <= threshold
    assert "Nothing to be done" in project.run()


@pytest.mark.thorough
def test_forbid_rules_out_without_a_build_and_require_goes_by_measurement(net):
    net.run(routes="-precision=[keep|int8]", search="fast", forbid=["accuracy_depends_on_batch"])
    assert len(net.trials) == 1

    model = graphs.Graph().model(["dense"])
    noise = onnx.helper.make_node("RandomUniformLike", ["x"], ["noise"], high=1e-4)
    model.graph.node[-1].op_type = "Add"
    model.graph.node[-1].input.append("noise")
    model.graph.node.insert(0, noise)
    path = models.save(model, net.folder / "noisy.onnx")
    output = net.run(ok=False, model=path, routes="-spin=on", forbid=[], require=["reproducible"])
    assert "lacks the attribute reproducible" in output


@pytest.mark.thorough
def test_tensorrt_gets_precision_candidates_too(net):
    net.install_gpus("Imaginary GPU")
    net.env["PYTHONPATH"] = str(ROOT / "tests/doubles/site")
    net.run(routes="-precision=auto -precision:1=keep", budget={"builds": 4})
    assert {"-precision=fp16", "-precision=bf16"} <= set(net.statuses)
    assert net.statuses["-precision=fp16"] == "ok"
    assert any("int8" in changes for changes in net.statuses)
    assert "-precision:1." not in net.study["best_route"]


@pytest.mark.thorough
def test_a_policy_brings_the_winners_kernels_to_new_weights(net):
    def kernels():
        header = (net.folder / net.study["engine"]).read_bytes().partition(b"\n")[0]
        return json.loads(header)["kernels"]

    net.install_gpus("Imaginary GPU")
    net.env["PYTHONPATH"] = str(ROOT / "tests/doubles/site")
    net.run(routes="-tile=[0|2] -precision=fp16")
    won, applied = kernels(), {"mode": "normal", "policy": "results/net/policy.json"}
    net.run(model=save(net, "retrained", seed=1), **applied)
    assert kernels() == won
    (net.results / "net/policy.cache").unlink()
    assert "may choose other kernels" in net.run()
    assert kernels() != won
