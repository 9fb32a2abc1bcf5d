"""`routetune export` on the results of real runs."""

import shutil

import pytest

from routetune.cli.export import export
from routetune.errors import ConfigError
from tests import models
from tests.backends.triton.exports import config_in


def test_a_folder_without_an_engine_is_refused(tmp_path):
    with pytest.raises(ConfigError, match="has no manifest"):
        export(tmp_path, tmp_path / "repository")
    (best := tmp_path / "net/best").mkdir(parents=True)
    (best / "manifest.json").write_text('{"files": {"model.onnx": {"sha256": "0"}}}')
    for arguments, cause in {
        (tmp_path, tmp_path / "r"): "Name one of .*/net",
        (best, tmp_path / "r"): "no longer holds the engine",
        (best, tmp_path): "the study's own folder",
        (best, tmp_path / "r", "../up"): "cannot be the name",
        (best, tmp_path / "r", None, "onnx"): "--via is one of",
    }.items():
        with pytest.raises(ConfigError, match=cause):
            export(*arguments)
    assert [path.name for path in tmp_path.iterdir()] == ["net"]


@pytest.mark.thorough
def test_a_finished_study_is_exported(project, monkeypatch):
    shapes = ("--minShapes=x:1x32", "--optShapes=x:2x32", "--maxShapes=x:4x32")
    project.use_trtexec(*shapes, factors={"-a=on": 0.5})
    models.save(models.mlp(), project.folder / "model.onnx")
    project.run(routes="-a=[off|on]")
    monkeypatch.chdir(project.folder)
    home, repository = project.results / "model", project.folder / "repository"
    export(home, repository, "served")
    assert config_in(repository / "served").max_batch_size == 4
    plan = (repository / "served/1/model.plan").read_text()
    assert plan == (home / "best/engine.plan").read_text() and "-a=on" in plan
    shutil.rmtree(project.results / ".runs")
    with pytest.raises(ConfigError, match="records of a finished run"):
        export(home, repository)
    project.new_builds()
    project.run()
    export(home, repository)
    assert not project.new_builds() and config_in(repository / "model").backend == "tensorrt"
