"""The workflow through a real SLURM. `make test-slurm` runs this."""

import json
import re

import pytest

from routetune.cli.doctor import machine
from tests import models
from tests.slurm.cluster import ask, foreign_configuration, on_cluster, slurm
from tests.workflow.test_onnx_models import QUICK

CORES = 16


@pytest.fixture(scope="module")
def cluster():
    with slurm():
        yield


def jobs():
    """The rule, state, minutes and GPUs of every job so far, by id."""
    rows = ask(
        "squeue", "-h", "--states=all", "-O", "JobID:|,Comment:|,State:|,TimeLimit:|,tres-per-job:"
    )
    return {row.split("|")[0]: row.split("|")[1:] for row in rows}


def since(earlier):
    return [row for job, row in jobs().items() if job not in earlier]


def test_a_machine_with_a_slurm_of_its_own_is_left_alone(tmp_path):
    (tmp_path / "slurm.conf").write_text("ClusterName=theirs")
    assert foreign_configuration(tmp_path) == tmp_path / "slurm.conf"


def test_two_phases_of_trtexec_survive_a_cancelled_job(cluster, plain_project):
    project, earlier = plain_project, jobs()
    knobs = {f"-k{number}": ["off", "on"] for number in range(12)}
    project.use_trtexec(knobs=knobs, factors={"-k1=on": 0.8, "-k2=on": 0.7}, build_s=1)
    del project.env["CUDA_VISIBLE_DEVICES"]
    process = project.start(*on_cluster(4), cores=CORES, search="mixed", devices=["du-mmy"])
    project.wait_for(lambda: len(project.calls("build")) > 5, process)
    ask("scancel", project.calls("build")[-1]["job"])
    output = process.communicate(timeout=600)[0]
    assert process.returncode == 0, output

    assert project.study["changes"] == {"-k1": "on", "-k2": "on"}
    assert {row["status"] for row in project.trials} == {"ok"}
    assert {row["round"] for row in project.trials} == {"1", "2"}
    builds = project.calls("build")
    assert len(builds) <= len(project.trials) + 1
    assert {build["device"] for build in builds} == set("0123")
    assert all(call["job"] for call in project.calls("build", "load"))
    assert len({build["job"] for build in builds}) < len(builds)
    project.assert_no_device_was_shared()
    submitted = since(earlier)
    assert [state for _, state, _, _ in submitted].count("CANCELLED") == 1
    assert {re.match("rule_([a-z]+)", row[0])[1] for row in submitted} == {
        "probe",
        "trial",
        "verdict",
    }
    assert all("du-mmy:1" in gpus and limit != "UNLIMITED" for _, _, limit, gpus in submitted)

    earlier = jobs()
    assert "Nothing to be done" in project.run(*on_cluster(4), cores=CORES)
    assert not since(earlier)


def test_the_doctor_finds_the_gpu_type_and_the_lack_of_accounts(cluster):
    finding = machine.slurm()
    assert finding.text.endswith(": du-mmy.") and "--slurm-status-command squeue" in finding.fix


@pytest.mark.thorough
def test_a_job_that_is_killed_for_memory_gets_more_before_its_route_is_blamed(
    cluster, plain_project
):
    knobs = {"-big": ["off", "on"], "-endless": ["off", "on"]}
    needs = {"-big=on": 20_000, "-endless=on": 10**6}
    project = plain_project.use_trtexec(knobs=knobs, megabytes=needs)
    del project.env["CUDA_VISIBLE_DEVICES"]
    project.run(*on_cluster(4), cores=CORES)
    assert project.statuses == {"": "ok", "-big=on": "ok", "-endless=on": "failed"}
    given = {change: [] for change in needs}
    for call in project.calls("memory"):
        given[project.changes(call["route"])].append(call["megabytes"] // 1000)
    assert given == {"-big=on": [12, 24], "-endless=on": [12, 24, 36, 36]}


@pytest.mark.thorough
def test_two_phases_of_onnxruntime(cluster, plain_project):
    project, earlier = plain_project, jobs()
    project.config = {
        "model": models.save(models.mlp(width=256), project.folder / "net.onnx"),
        "backend": "onnxruntime",
        "shapes": {"x": "1x256"},
        "routes": "-prepack=[on|off] -level=[all|none]",
        "search": "auto",
        "budget": {"builds": 4},
        "threads": 1,
        "timing": QUICK,
    }
    project.run(*on_cluster(2), cores=CORES)
    assert len({row["round"] for row in project.trials}) >= 2
    assert {row["status"] for row in project.trials} == {"ok"}
    assert json.loads((project.results / "net/best/options.json").read_text())
    assert {(state, gpus) for _, state, _, gpus in since(earlier)} == {("COMPLETED", "N/A")}
