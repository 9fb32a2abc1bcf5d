"""What a run on trtexec may try, and may claim, given what trtexec has really checked."""

import pytest

from tests.project import REFERENCES

LIMIT = "--accuracyThreshold=0.1"
LOSSY = {
    "knobs": {"-a": ["off", "on"], "-rough": ["off", "on"]},
    "help": {"-rough": "Use fast math."},
    "factors": {"-a=on": 0.9, "-rough=on": 0.5},
}
BOTH = "-a=[off|on] -rough=[off|on]"


@pytest.mark.thorough
def test_a_threshold_alone_lets_no_lossy_knob_win(project):
    output = project.use_trtexec(REFERENCES[0], LIMIT, **LOSSY).run()
    assert project.new_builds() == ["", "-a=on"]
    assert "--accuracyThreshold does nothing without --loadRefOutputs" in output
    assert "accuracy  not checked" in output

    output = project.run(routes=BOTH)
    assert project.study["changes"] == {"-a": "on"}
    assert "-rough can change the outputs, and none was checked" in output

    project.run(routes="-a=[off|on] -rough=on")
    assert project.study["best_route"] == "-a=on -rough=on"
    assert project.study["accuracy"]["loss"] is None


@pytest.mark.parametrize(("unreported", "winner"), [([], "-rough"), (["-rough=on"], "-a")])
@pytest.mark.thorough
def test_a_lossy_route_wins_only_with_its_losses(project, unreported, winner):
    project.use_trtexec(*REFERENCES, LIMIT, unreported=unreported, **LOSSY).run()
    assert "-rough=on" in project.new_builds()
    assert project.study["changes"] == {winner: "on"}
    assert project.study["accuracy"]["unchecked"] == []


@pytest.mark.thorough
def test_an_output_that_trtexec_skips_is_named(project):
    flags = [REFERENCES[0], "--loadRefOutputs=y:y.bin,'ids:0':x.bin", LIMIT]
    output = project.use_trtexec(*flags, skipped=["ids:0"], **LOSSY).run(routes=BOTH)
    assert project.study["changes"] == {"-a": "on"}
    assert project.study["accuracy"]["unchecked"] == ["ids:0"]
    assert "within 0.1; not checked: ids:0" in output
    assert "Not checked: ids:0" in (project.results / "report.html").read_text()


@pytest.mark.thorough
def test_a_plugin_that_the_loader_finds_is_part_of_the_study(project):
    first, second = project.folder / "first", project.folder / "second"
    for folder in (first, second):
        folder.mkdir()
    (second / "libmine.so").write_text("one")
    project.env["LD_LIBRARY_PATH"] = f"{first}:{second}"
    project.use_trtexec("--staticPlugins=libmine.so").run(routes="-a=off")
    assert project.new_builds() == [""]
    assert "Nothing to be done" in project.run()
    for folder, content in ((second, "two"), (first, "one that hides the other")):
        (folder / "libmine.so").write_text(content)
        project.run()
        assert project.new_builds() == [""]
