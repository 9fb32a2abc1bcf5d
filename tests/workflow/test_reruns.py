import shutil

import pytest

from tests.project import REFERENCES, thorough

TWO = "-a=[on|off] -b=[on|off]"
HELPFUL = {"-a=on": 0.8, "-b=on": 0.9}


def test_only_new_routes_are_built(project):
    project.use_trtexec(factors=HELPFUL).run(routes=TWO)
    assert project.new_builds() == ["", "-a=on", "-b=on"]

    summary = project.study
    assert "Nothing to be done" in project.run()
    assert project.study == summary

    project.run(routes="-b=[off|on] -a=[off|on]")
    assert project.new_builds() == []
    assert project.trial(1)["changes"] == {"-a": "on"}

    project.run(routes=f"{TWO} -c=[on|off]")
    assert project.new_builds() == ["-c=on"]

    project.run(search="mixed")
    assert project.new_builds() == ["-a=on -b=on"]

    shutil.rmtree(project.folder / ".snakemake")
    project.run(search="fast", routes=TWO)
    assert project.new_builds() == []
    assert project.study == summary
    assert len(list((project.results / "model/routes").iterdir())) == 3


@pytest.mark.parametrize(
    "change", ["model", *thorough("version", "input file", "flag", "gpu", "nvidia-smi")]
)
def test_no_timing_outlives_a_change_of_what_it_rests_on(project, change):
    data = project.folder / "x:0.bin"
    data.write_text("1")
    project.use_trtexec("--loadInputs='x:0':x:0.bin").run(routes="-a=[on|off]")
    assert project.new_builds() == ["", "-a=on"]
    if change == "model":
        (project.folder / "model.onnx").write_text("the stand-in never reads THIS")
    elif change == "input file":
        data.write_text("2")
    elif change == "flag":
        project.config["trtexec"].append("--shapes=x:2x3")
    elif change == "nvidia-smi":
        project.install_gpus("Other GPU", "Other GPU")
    else:
        project.script[change] = 110400
    project.run()
    assert project.new_builds() == ["", "-a=on"]


@pytest.mark.thorough
def test_the_same_bytes_under_another_name_or_date_are_the_same_study(project):
    project.use_trtexec("--timingCacheFile=written.cache").run(routes="-a=[on|off]")
    project.new_builds()
    (project.folder / "written.cache").write_text("trtexec wrote this")
    shutil.copy(project.folder / "model.onnx", project.folder / "copy.onnx")
    project.config["trtexec"][3] = "--onnx=copy.onnx"
    project.run(budget={"seconds_per_build": 77})
    assert project.new_builds() == []


@pytest.mark.thorough
def test_a_changed_threshold_judges_the_stored_losses_again(project):
    losses = {"-a=on": 0.2, "-b=on": 0.02}
    project.use_trtexec(*REFERENCES, "--accuracyThreshold=0.1", factors=HELPFUL, losses=losses)
    project.run(routes=TWO)
    assert project.study["changes"] == {"-b": "on"}
    project.new_builds()
    for threshold, changes in (("0.3", {"-a": "on"}), ("0.01", {})):
        project.config["trtexec"][-1] = f"--accuracyThreshold={threshold}"
        project.run()
        assert project.study["changes"] == changes
    assert project.new_builds() == []


@pytest.mark.thorough
def test_trials_that_were_never_checked_do_not_pass_a_new_threshold(project):
    project.use_trtexec(factors=HELPFUL, losses={"-a=on": 0.9}).run(routes="-a=[on|off]")
    project.config["trtexec"] += [*REFERENCES, "--accuracyThreshold=0.1"]
    project.run()
    assert project.statuses["-a=on"] == "inaccurate"


@pytest.mark.thorough
def test_a_result_that_is_asked_for_by_name_is_never_stale(project):
    project.use_trtexec(factors=HELPFUL).run("results/summary.json", routes="-b=[on|off]")
    assert "Nothing to be done" in project.run("results/summary.json")
    project.run("results/summary.json", routes=TWO)
    assert project.study["changes"] == {"-a": "on"}


def test_a_dry_run_builds_and_writes_nothing(project):
    assert "probe" in project.use_trtexec().run("--dry-run")
    assert not project.results.exists()
    assert project.new_builds() == []
