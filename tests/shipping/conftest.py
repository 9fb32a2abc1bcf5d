"""Engines to verify, and samples for them."""

import json
import shutil

import numpy as np
import pytest

from routetune.study.source import model_digest
from routetune.study.store import files_in
from tests import models
from tests.doubles.swap import SITE
from tests.engines import Engines
from tests.project import ROOT
from tests.shipping.folders import INT8, LIMIT, deliver

QUICK = {"warmup_seconds": 0.002, "min_seconds": 0.005, "max_seconds": 0.02}


def write_samples(folder, count, seed=0, rows=4, outlier=0):
    """With an `outlier` in one row, a range that the batch shares loses the other rows."""
    folder.mkdir()
    for number, x in enumerate(np.random.default_rng(seed).normal(size=(count, rows, 32))):
        x[0, 0] += outlier
        np.savez(folder / f"{number}.npz", x=x.astype(np.float32))


def edit_manifest(folder, change):
    manifest = json.loads((path := folder / "manifest.json").read_text())
    change(manifest)
    path.write_text(json.dumps(manifest))


def reseal(folder):
    """As if the files had been delivered as they are now."""
    files = {name: file for name, file in files_in(folder).items() if name != "manifest.json"}
    edit_manifest(folder, lambda manifest: manifest.update(files=files))


def with_mlp(project):
    models.save(models.mlp(), project.folder / "net.onnx")
    write_samples(project.folder / "samples", 8)
    project.config |= {"model": "net.onnx", "inputs": "samples", "timing": QUICK, "threads": 1}
    return project


def on_the_fake_gpu(project):
    """Its clock is simulated, and -tile=2 gains time on it."""
    project.install_gpus("Imaginary GPU")
    project.env["PYTHONPATH"] = f"{ROOT / 'scripts'}:{SITE}"
    project.env["CUDA_VISIBLE_DEVICES"] = "0"
    return with_mlp(project)


def enter(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    for name, value in project.env.items():
        monkeypatch.setenv(name, value)
    if str(SITE) in project.env.get("PYTHONPATH", ""):
        monkeypatch.syspath_prepend(SITE)
    return project


@pytest.fixture(scope="session")
def int8(tmp_path_factory):
    """A folder with net.onnx, samples/ and best/, whose engine is built without the workflow."""
    home = tmp_path_factory.mktemp("int8")
    write_samples(home / "samples", 8)
    model = models.save(models.mlp(), home / "net.onnx")
    backend = Engines(home, model, inputs=str(home / "samples"), accuracy=LIMIT).backend

    def build(folder):
        backend.variant(INT8).build({}, folder)

    deliver(home / "best", model=model_digest(model), build=build, faster=False)
    return home


@pytest.fixture
def copy(int8, project, monkeypatch):
    """That engine, far from its model, where the test runs."""
    enter(project, monkeypatch)
    return shutil.copytree(int8 / "best", project.folder / "an engine's [copy]")
