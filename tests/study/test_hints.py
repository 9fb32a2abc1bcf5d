import pytest

from routetune.errors import ConfigError
from routetune.study.hints import study_folders


def test_a_project_its_results_and_a_study_all_stand_for_the_study(tmp_path):
    study = tmp_path / "results/net"
    (study / "routes").mkdir(parents=True)
    (study / "routes/0.json").touch()
    assert study_folders([str(study), str(study.parent), str(tmp_path)]) == [study]


@pytest.mark.parametrize(("name", "why"), [("", "holds no trials"), ("lost", "is not a folder")])
def test_a_folder_without_trials_is_refused(tmp_path, name, why):
    with pytest.raises(ConfigError, match=why):
        study_folders([str(tmp_path / name)])
