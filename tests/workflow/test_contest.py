import pytest

from tests import models
from tests.workflow.test_onnx_models import QUICK


@pytest.mark.thorough
def test_two_back_ends_give_one_answer_that_a_rerun_keeps(project):
    model = models.save(models.cnn(), project.folder / "net.onnx")
    both = {"backend": ["onnxruntime", "openvino"], "budget": {"builds": 2}}
    output = project.run(model=model, timing=QUICK, **both)
    (contest,) = project.summary["contests"]
    rows = {row["study"]: row for row in contest["entrants"]}
    assert list(rows) == ["net-onnxruntime", "net-openvino"]
    winner = rows[contest["winner"]]
    assert (
        f"net: use {winner['backend']}" in output and (project.folder / winner["engine"]).is_file()
    )
    assert f"net: use {winner['backend']}" in (project.results / "report.html").read_text()

    assert "Nothing to be done" in project.run() and project.summary["contests"] == [contest]
    project.run(backend="onnxruntime", name="net-onnxruntime")
    assert project.summary["contests"] == []
