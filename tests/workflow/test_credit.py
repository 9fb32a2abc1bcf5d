"""Builds that differ by luck, and machines that are busy, in the whole workflow."""

import json

import pytest

from routetune.study.quiet import IGNORE_LOAD

THREE = "-a=[off|on] -b=[off|on] -c=[off|on]"


def policy(project):
    return json.loads((project.results / "model/policy.json").read_text())


def assert_the_engine_is_the_one_that_was_timed(project):
    engine = json.loads((project.folder / project.study["engine"]).read_text())
    factors = project.script.get("factors", {})
    ms = 10 * engine["luck"] * (factors["-a=on"] if factors else 1)
    assert project.study["best_ms"] == pytest.approx(ms, rel=1e-4)


@pytest.mark.thorough
def test_luck_is_delivered_but_not_credited(project):
    output = project.use_trtexec(luck=0.015, seed=1).run(search="full", routes=THREE)
    study = project.study
    assert (study["verdict"], study["credited"]) == ("faster", {})
    assert study["credit"]["luck"] == pytest.approx(study["speedup"])
    assert 0.005 < study["credit"]["build_spread"] < 0.03
    assert "That is the luck of this build" in output
    assert policy(project)["tuned"]["speedup"] == 1
    assert_the_engine_is_the_one_that_was_timed(project)

    built = project.rebuilds()
    project.run(seed=5)
    assert (project.rebuilds(), project.study["credited"]) == (built, {})


def test_the_policy_has_the_true_gain_alone(project):
    project.use_trtexec(luck=0.015, seed=7, factors={"-a=on": 0.8})
    project.run(search="full", routes="-a=[off|on] -b=[off|on]")
    study = project.study
    assert (study["changes"], study["credited"]) == ({"-a": "on", "-b": "on"}, {"-a": "on"})
    assert policy(project)["model"]["descriptor"]["parameters"] == {"-a": "on"}
    assert study["credit"]["speedup"] * study["credit"]["luck"] == pytest.approx(study["speedup"])
    assert_the_engine_is_the_one_that_was_timed(project)


@pytest.mark.thorough
def test_a_better_build_of_the_winner_takes_its_place(project):
    project.use_trtexec(luck=0.05, seed=0, factors={"-a=on": 0.5}).run(routes="-a=[off|on]")
    assert project.study["credit"]["replaced"]
    assert project.study["best_ms"] < project.trial(1)["time_ms"]
    assert_the_engine_is_the_one_that_was_timed(project)


@pytest.mark.thorough
def test_crediting_that_was_cut_short_carries_on(project):
    project.use_trtexec(luck=0.015, seed=0, factors={"-a=on": 0.93})
    output = project.run(routes="-a=[off|on]", budget={"rebuilds": 0})
    assert "Left in doubt, since budget.rebuilds ran out: -a=on" in output
    assert (project.rebuilds(), project.study["credited"]) == ([], {})
    project.run(budget={"rebuilds": 30})
    assert project.study["credited"] == {"-a": "on"}
    assert project.new_builds() == ["", "-a=on"]


def share_the_gpu(project, percent):
    """Another process has a context on it, and keeps it at work for this share of the time."""
    (project.folder / "bin/nvidia-smi").write_text(
        '#!/bin/sh\ncase "$1" in\n'
        "--query-compute-apps=*) echo GPU-0f;;\n"
        f"*utilization*) echo 'GPU-0f, {percent} %';;\n"
        "--query-gpu=*) echo '0, GPU-0f, Imaginary GPU, 600.1';;\nesac\n"
    )


@pytest.mark.thorough
def test_a_shared_gpu_proves_no_small_gain_and_a_quiet_rerun_does(project):
    del project.env[IGNORE_LOAD]
    project.env["CUDA_VISIBLE_DEVICES"] = "0"
    project.use_trtexec(factors={"-a=on": 0.97})
    share_the_gpu(project, 80)
    output = project.run(routes="-a=[off|on]", budget={"seconds_busy": 0})
    assert (project.study["verdict"], project.study["busy_trials"]) == ("default", 2)
    assert "1 other process used the GPU during the verdict" in output

    project.new_builds()
    share_the_gpu(project, 0)
    assert "warning" not in project.run()
    assert (project.study["verdict"], project.study["busy_trials"]) == ("faster", 0)
    assert project.new_builds() == ["", "-a=on"]
    assert "Nothing to be done" in project.run()
