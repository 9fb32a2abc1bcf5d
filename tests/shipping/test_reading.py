"""What `verify` finds before it needs a device. The folders are written here, and never loaded."""

import json
import shutil
import sys
from pathlib import Path

import pytest

import routetune
from routetune import axes
from routetune.cli.app import main
from routetune.errors import ConfigError
from routetune.files import file_stamp
from routetune.study.applying import applying
from routetune.study.delivered import Delivered
from routetune.study.source import model_digest
from routetune.study.whereabouts import Whereabouts
from tests import models
from tests.shipping.conftest import edit_manifest, write_samples
from tests.shipping.folders import LIMIT, deliver, deliver_as_the_first_release


@pytest.fixture
def best(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    digest = model_digest(models.save(models.mlp(), tmp_path / "net.onnx"))
    return deliver(Path("results/net/best"), model=digest)


def statuses(found):
    return {name: check.status for name, check in found.checks.items()}


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda best: (best / "model.onnx").write_text("engine!"), "model.onnx has changed"),
        (lambda best: (best / "model.onnx").write_text("eng"), "has 3 bytes, and was delivered"),
        (lambda best: (best / "load.py").unlink(), "load.py is missing"),
        (lambda best: (best / "manifest.json").write_text('{"format": 1, "fi'), "is damaged"),
        (lambda best: edit_manifest(best, lambda m: m.update(files={})), "is damaged"),
        (lambda best: edit_manifest(best, lambda m: m["study"].pop("backend")), "is damaged"),
    ],
)
def test_a_damaged_folder_fails_and_is_not_loaded(best, damage, cause):
    assert routetune.verify(best, skip=["accuracy", "speed"])
    damage(best)
    found = routetune.verify(best)
    assert not found and found.outcome == "failed"
    assert cause in found.checks["files"].text
    assert found.checks["accuracy"].status == "unchecked"


def test_a_manifest_cannot_vouch_for_a_file_outside_its_folder(best):
    shutil.copy(best / "load.py", best.parent)
    edit_manifest(best, lambda m: m["files"].update({"../load.py": m["files"]["load.py"]}))
    assert "damaged" in routetune.verify(best).checks["files"].text


def test_files_that_were_added_are_named(best):
    (best / "__pycache__").mkdir()
    for name in ("notes.txt", "__pycache__/load.pyc"):
        (best / name).touch()
    found = routetune.verify(best, skip=["accuracy", "speed"])
    assert found.notes == ["These files were not delivered, and are not checked: notes.txt."]


def test_another_model_fails_and_an_absent_one_is_no_pass(best):
    models.save(models.mlp(seed=1), "net.onnx")
    assert statuses(routetune.verify(best))["model"] == "failed"
    Path("net.onnx").unlink()
    found = routetune.verify(best)
    assert (found.outcome, found.passed) == ("incomplete", False)
    assert "net.onnx, which is not here. Name the source model with --model" in str(found)


def test_external_weights_count_as_the_model(best):
    digest = model_digest(models.save(models.mlp(), "net.onnx", external=True))
    edit_manifest(best, lambda manifest: manifest["source"].update(digest=digest))
    weights = bytearray(Path("weights.bin").read_bytes())
    weights[0] ^= 1
    Path("weights.bin").write_bytes(weights)
    assert statuses(routetune.verify(best))["model"] == "failed"


def test_the_model_is_found_from_another_directory_and_beside_a_copy(best, tmp_path, monkeypatch):
    (best.parents[1] / ".runs").mkdir()
    bundle = shutil.copytree(best, tmp_path / "bundle/engine")
    shutil.copy("net.onnx", bundle.parent)
    monkeypatch.chdir(bundle)
    for folder, model in ((tmp_path / best, tmp_path), (bundle, bundle.parent)):
        found = Whereabouts(Delivered.at(folder), {}).models()
        assert [Path(one).resolve() for one in found] == [model.resolve() / "net.onnx"]


def test_an_engine_is_not_taken_for_its_own_source(best):
    edit_manifest(best, lambda m: m["study"]["settings"].update(model="model.onnx"))
    assert list(Whereabouts(Delivered.at(best), {}).models()) == []


def test_the_first_releases_results_tell_what_its_manifest_does_not(best):
    old = deliver_as_the_first_release(Path("old/results"))
    write_samples(Path("old/samples"), 1)
    shutil.copy("net.onnx", "old")
    where = Whereabouts(Delivered.at(old), {})
    config = where.config(next(where.models()))
    assert config["model"] == str(Path("old/net.onnx").absolute())
    assert config["inputs"] == [str(Path("old/samples/0.npz").absolute())]
    assert config["accuracy"] == LIMIT and where.knows_limit

    alone = Whereabouts(Delivered.at(shutil.copytree(old, Path("a/b/copy"))), {})
    assert alone.backend() == "onnxruntime" and not alone.knows_limit


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"model": "nowhere.onnx"}, "Cannot read nowhere.onnx"),
        ({"inputs": "nowhere"}, "nowhere does not exist"),
        ({"inputs": "nowhere/*.npz"}, "No file matches"),
        ({"inputs": [object()]}, "A setting takes"),
        ({"references": "net.onnx"}, "one file for each file of inputs"),
        ({"skip": "sped"}, "Did you mean 'speed'"),
        ({"accuracy": 0.1}, "accuracy: 0.1 is not"),
        ({"accuracy": {"threshold": 0.99}}, "looks like a cosine similarity"),
        ({"shapes": {"x": "[1,2]x32"}}, "one set of shapes"),
        ({"input": "samples"}, "Did you mean 'inputs'"),
    ],
)
def test_bad_input_is_an_error_and_no_finding(best, config, cause):
    with pytest.raises(ConfigError, match=cause):
        routetune.verify(best, **config)


def test_the_command_prints_json_and_only_reads(best, monkeypatch, capsys):
    def run(*words):
        monkeypatch.setattr(sys, "argv", ["routetune", "verify", *words])
        with pytest.raises(SystemExit) as ending:
            main()
        return ending.value.code

    (best / "load.py").write_text("edited")
    before = {path: file_stamp(path) for path in Path().rglob("*")}
    assert run(str(best.parent), "--json") == 1
    assert json.loads(capsys.readouterr().out)["checks"]["files"]["status"] == "failed"
    assert run(str(best), "--skip", "files") == 2
    assert "has no manifest.json" in run("results")
    assert {path: file_stamp(path) for path in Path().rglob("*")} == before


def test_a_policy_brings_its_terms_unless_the_user_has_others(tmp_path):
    route = {"backend": "openvino", "kind": "route", "parameters": {}, "name": "model"}
    settings = {"model": "old.onnx", "accuracy": LIMIT, "shapes": {"x": "[1,2]x8"}, "mix": [1, 1]}
    policy = {"format": 1, "tuned": {"settings": settings}}
    path = tmp_path / "policy.json"
    path.write_text(json.dumps(policy | {"model": {"descriptor": route, "children": []}}))

    def config(**given):
        return applying(tmp_path, {"model": "new.onnx"} | given)

    fixed = {"model": "new.onnx", "backend": "openvino", "mode": "normal", "policy": str(path)}
    assert config() == settings | fixed
    assert config(accuracy={"threshold": 0.1})["accuracy"] == LIMIT | {"threshold": 0.1}
    assert config(accuracy={"algorithm": "top1"})["accuracy"] == {"algorithm": "top1"}
    assert "mix" not in config(shapes={"x": "4x8"})
    with pytest.raises(ConfigError, match="the policy comes first"):
        applying(tmp_path / "new.onnx", {})

    def with_settings(**more):
        tuned = {"tuned": {"settings": settings | more}}
        path.write_text(json.dumps(json.loads(path.read_text()) | tuned))

    with_settings(store="/elsewhere", fit_inputs=True)
    assert "store" not in config() and axes.studies(config())[0]["fit_inputs"]
    with_settings(plugins=["theirs.so"])
    with pytest.raises(ConfigError, match="a policy loads no code"):
        config()
    assert config(plugins=["mine.so"])["plugins"] == ["mine.so"]
    with_settings(accuracy={"evaluate": "theirs.py:score", "threshold": 1})
    with pytest.raises(ConfigError, match="a policy runs no code"):
        config()
    mine = {"evaluate": "mine.py:score"}
    assert config(accuracy=mine)["accuracy"] == mine | {"threshold": 1}
    path.write_text(json.dumps(policy))
    with pytest.raises(ConfigError, match="is not a policy"):
        config()
