"""Installs the example package, and uses its back end and its search as its users would."""

import html
import os
import re
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest

from tests.project import ROOT

EXAMPLE = ROOT / "examples/plugin"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    offline = ["--no-build-isolation", "--no-index"] if find_spec("hatchling") else []
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", *offline]
    subprocess.run([*pip, "--target", folder, EXAMPLE], check=True)
    return folder


@pytest.fixture
def project(project, site):
    paths = filter(None, [str(site), project.env.get("PYTHONPATH")])
    project.env["PYTHONPATH"] = os.pathsep.join(paths)
    np.save(project.folder / "layer.npy", np.ones((32, 32), np.float32))
    project.config = {"weights": "layer.npy", "search": "greedy"}
    return project


def test_the_workflow_runs_with_both(project, monkeypatch):
    assert "the back end is dense, since the config has weights" in project.run()
    study = project.study
    assert (study["name"], study["backend"], study["search"]) == ("layer", "dense", "greedy")
    assert study["changes"]["-block"] in ("32", "64")  # which follow from the default of rows
    assert [trial["round"] for trial in project.trials] == ["1", "1", "2", "2"]

    monkeypatch.chdir(project.folder)
    page = (project.results / "report.html").read_text()
    exec(html.unescape(re.search(r'"code"><pre>(.*?)</pre>', page, re.S)[1]), names := {})
    with names["layer"] as layer:
        assert str(layer["block"]) == study["changes"]["-block"]


def test_a_dry_run_checks_its_keys_and_knobs_but_allows_those_of_the_workload(project):
    assert "rows: 0 is less than" in project.run("--dry-run", ok=False, rows=0)
    assert "-layout cannot be 'X'" in project.run("-n", ok=False, rows=8, routes="-layout=[C|X]")
    project.run("--dry-run", routes="-layout=[C|F] -block=[1|4]")


def test_both_pass_the_contract_suites(project):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", EXAMPLE / "tests"]
    done = subprocess.run(command, env=project.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert "11 passed" in done.stdout
