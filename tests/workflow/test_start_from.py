import pytest

from tests.project import Project

KNOBS = {f"-k{number}": ["off", "on"] for number in range(24)}
FACTORS = {"-k3=on": 0.8, "-k20=on": 0.9, "-k11=on": 0.9, "-k7=on": 1.4}
TURNED = FACTORS | {"-k11=on": 1.2}


@pytest.mark.thorough
def test_a_folder_of_results_guides_a_study_that_measures_for_itself(project, tmp_path_factory):
    earlier = Project(tmp_path_factory.mktemp("earlier"))
    earlier.use_trtexec(knobs=KNOBS, factors=FACTORS).run()
    project.use_trtexec(knobs=KNOBS, factors=TURNED)
    project.run(search="auto", budget={"builds": 10}, start_from=[str(earlier.results)])
    assert project.study["speedup"] == pytest.approx(1 / 0.72)
    assert len(project.new_builds()) == len(project.trials)
    assert not any("-k7=on" in changes for changes in project.statuses)
    project.run()
    assert project.new_builds() == []


@pytest.mark.thorough
def test_a_related_study_in_the_store_guides_unasked(project, tmp_path_factory):
    project.use_trtexec("--shapes=x:1x8", knobs=KNOBS, factors=FACTORS).run()
    project.new_builds()
    project.use_trtexec("--shapes=x:2x8", factors=TURNED)
    project.run(search="auto", budget={"builds": 10})
    assert project.study["speedup"] == pytest.approx(1 / 0.72)
    assert not any("-k7=on" in changes for changes in project.new_builds())

    stranger = Project(tmp_path_factory.mktemp("stranger")).use_trtexec(knobs=KNOBS, factors=TURNED)
    stranger.run(search="auto", budget={"builds": 4})
    project.use_trtexec("--shapes=x:4x8")
    project.run(search="auto", start_from=[], budget={"builds": 4})
    assert project.new_builds() == stranger.new_builds()


@pytest.mark.thorough
def test_a_wrong_folder_is_refused_before_any_build(project):
    output = project.use_trtexec().run(search="auto", start_from=["old"], ok=False)
    assert "start_from names old, which is not a folder" in output
    assert project.new_builds() == []
