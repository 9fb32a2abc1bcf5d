"""What a user of Snakemake expects of any workflow."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from routetune.study.store import holds
from tests.project import ROOT, thorough

OWN = """
module routetune:
    snakefile: {snakefile!r}
    config: config["tuning"]
    {more}

use rule * from routetune as tune_*

rule export:
    input: "weights.txt"
    output: "{{name}}.onnx"
    shell: "grep -q . {{input}} && cp {{input}} {{output}}"

rule ship:
    default_target: True
    input: {wanted!r}
    output: "shipped.json"
    run:  # which Snakemake carries out in another process that parses all this again
        shell("cp {{input}} {{output}}")
"""
A, BOTH = "-a=[on|off]", "-a=[on|off] -b=[on|off]"


def snakemake(project, *arguments, ok=True):
    command = [sys.executable, "-m", "snakemake", "--cores", "2", *arguments]
    done = subprocess.run(
        command, cwd=project.folder, env=project.env, capture_output=True, text=True
    )
    assert (done.returncode == 0) == ok, done.stderr
    return done.stdout + done.stderr


def as_module(project, wanted, more="", **tuning):
    (project.folder / "script.json").write_text(json.dumps(project.script))
    (project.folder / "own.json").write_text(json.dumps({"tuning": project.config | tuning}))
    text = OWN.format(snakefile=str(ROOT / "Snakefile"), more=more, wanted=wanted)
    (project.folder / "Snakefile").write_text(text)
    return lambda *more, ok=True: snakemake(project, *more, "--configfile", "own.json", ok=ok)


def shipped(project):
    return json.loads((project.folder / "shipped.json").read_text())


def test_it_passes_the_linter(project):
    snakemake(project, "-s", str(ROOT / "Snakefile"), "--lint")


def test_a_module_gives_a_summary_and_a_report_but_none_after_a_failure(project):
    project.use_trtexec(factors={"-a=on": 0.5})
    run = as_module(project, "results/summary.json", routes=A)
    run()
    run("--report", "run.html")
    assert shipped(project)["studies"][0]["speedup"] > 1.9
    assert "trials.csv" in (project.folder / "run.html").read_text()

    output = as_module(project, "results/summary.json", routes="-aa=on")(ok=False)
    assert output.strip().endswith("Unknown knob '-aa'. Did you mean '-a'?")
    assert "WorkflowError" not in output and not (project.results / "summary.json").exists()


def test_a_failure_after_the_engine_is_copied_leaves_it_under_its_own_manifest(project):
    project.use_trtexec(factors={"-a=on": 0.5, "-b=on": 0.4})
    wanted = "results/model/best/manifest.json"
    as_module(project, wanted, routes=A)()
    (project.folder / "sitecustomize.py").write_text(
        "import routetune.study.engines\nroutetune.study.engines.prune_after_verdict = None\n"
    )
    project.env["PYTHONPATH"] = f"{project.folder}:{ROOT / 'scripts'}"
    assert "internal error" in as_module(project, wanted, routes=BOTH)(ok=False)
    manifest = json.loads((project.folder / wanted).read_text())
    assert holds(project.results / "model/best", manifest["files"])


@pytest.mark.parametrize("prefix", ["tuned/", *thorough("")])
@pytest.mark.thorough
def test_a_module_sits_between_an_export_and_a_shipment(project, prefix):
    project.use_trtexec(factors={"-a=on": 0.5, "-b=on": 0.4})
    project.config["trtexec"][-1] = "--onnx=exported/model.onnx"
    (weights := project.folder / "weights.txt").write_text("first")
    wanted, more = f"{prefix}results/model/best/manifest.json", f'prefix: "{prefix}"' * bool(prefix)
    run = as_module(project, wanted, more, routes=A)
    assert run("--dry-run").count("rule export:") == 1
    assert "2.00x faster" in run()
    first = shipped(project)
    assert project.new_builds() == ["", "-a=on"]
    assert project.results.exists() != bool(prefix)
    assert "Nothing to be done" in run()

    weights.write_text("")
    assert "faster" not in run(ok=False)
    weights.write_text("retrained")
    run()
    assert project.new_builds() == ["", "-a=on"]
    assert shipped(project)["source"]["content"] != first["source"]["content"]

    # Snakemake's own notes are not needed to see that the settings have changed, nor a good clock.
    shutil.rmtree(project.folder / ".snakemake")
    os.utime(project.folder / wanted, (4e9, 4e9))
    as_module(project, wanted, more, routes=BOTH)("--rerun-triggers", "mtime")
    engine = project.folder / prefix / "results/model/best/engine.plan"
    assert project.changes(json.loads(engine.read_text())["route"]) == "-b=on"
    assert shipped(project) == json.loads((project.folder / wanted).read_text())


@pytest.mark.thorough
def test_timings_and_the_engine_are_outputs_whose_paths_follow_the_study(project):
    def outputs():
        rows = project.run("--summary").splitlines()
        return sorted(row.split("\t")[0] for row in rows if row.startswith("results/"))

    project.use_trtexec(factors={"-a=on": 0.5}).run(routes=A)
    first, (store,) = outputs(), (project.results / ".store").iterdir()
    folder = f"results/.runs/model/{store.name}"
    timing = f"{folder}/timings/{project.trial(1)['route_id']}.json"
    assert {timing, f"{folder}/engine", "results/model/best/manifest.json"} <= set(first)
    assert json.loads((project.folder / timing).read_text())["timing"]["median_ms"] == 5
    project.new_builds()

    (project.folder / timing).unlink()
    project.run()
    assert (project.folder / timing).exists() and project.new_builds() == []

    (mine := project.results / "model/best/tokenizer.json").write_text("mine")
    project.run("--delete-all-output")
    assert not (project.folder / timing).exists() and mine.read_text() == "mine"
    project.run("results/model/best/manifest.json")
    assert (project.results / "model/best/manifest.json").exists() and project.new_builds() == []


@pytest.mark.thorough
def test_forcing_a_rule_does_its_work_again(project):
    project.use_trtexec(factors={"-a=on": 0.5, "-b=on": 0.8}).run(routes=BOTH, search="mixed")
    project.new_builds()
    loads = len(project.calls("load"))
    project.run("-R", "verdict")
    assert len(project.calls("load")) > loads and project.new_builds() == []

    stored = project.stored("trials/*")
    project.run("results/model/routes/1.json", "-R", "trial")
    assert project.new_builds() == ["", "-b=on"] and project.stored("trials/*") == stored

    project.script["factors"] = {"-a=on": 1.5, "-b=on": 0.8}
    project.run("-R", "trial")
    assert project.new_builds() == ["", "-a=on", "-b=on"]
    assert project.study["changes"] == {"-b": "on"}
    assert "Nothing to be done" in project.run()


@pytest.mark.thorough
def test_a_new_method_of_timing_redoes_a_finished_run(project, tmp_path, monkeypatch):
    copy = tmp_path / "checkout"
    for name in ("scripts", "workflow", "profiles"):
        shutil.copytree(ROOT / name, copy / name)
    for name in ("Snakefile", "pyproject.toml"):
        shutil.copy(ROOT / name, copy)
    project.use_trtexec().run(routes=A)
    project.new_builds()
    monkeypatch.setattr("tests.project.ROOT", copy)
    probe = copy / "scripts/routetune/steps/probe.py"
    probe.write_text(re.sub(r"(?m)^_METHOD = \d+", "_METHOD = 999", probe.read_text()))
    project.run()
    assert project.new_builds() == ["", "-a=on"]


@pytest.mark.thorough
def test_a_dry_run_repeats_itself_and_shows_what_a_run_would_do(project):
    def jobs():
        return re.findall(r"(?m)^\s+output: .*", snakemake(project, *arguments))

    arguments = ["-s", str(ROOT / "Snakefile"), "-n", "--configfile", "config.json"]
    assert "Did you mean '-a'?" in project.use_trtexec().run("-n", ok=False, routes="-aa=on")
    assert "cannot be 'int9'" in project.run("-n", ok=False, routes="-precision=int9")
    project.run("-n", routes=A)
    assert jobs() == jobs() != []
    project.run()
    assert jobs() == []
    (model := project.folder / "model.onnx").write_text("another")
    os.utime(model, (0, 0))
    assert "workload.json" in " ".join(jobs())


def test_an_error_ends_the_output_with_its_cause(project):
    output = project.use_trtexec().run(ok=False, routes="-aa=on")
    assert output.strip().endswith("routetune: Unknown knob '-aa'. Did you mean '-a'?")
    assert "WorkflowError" not in output
