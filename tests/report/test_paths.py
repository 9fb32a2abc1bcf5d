import pytest

from routetune.files import write_json
from routetune.report.page.paths import Paths
from routetune.study.folders import Results
from routetune.study.results import publish_all
from tests.report.studies import PAGE, study, trial, trial_file


@pytest.fixture
def places(tmp_path, monkeypatch):
    places = {name: tmp_path / "alice" / f"it's my {name}" for name in ("here", "there", "home")}
    for folder in places.values():
        folder.mkdir(parents=True)
    monkeypatch.chdir(places["here"])
    monkeypatch.setenv("HOME", str(places["home"]))
    return places


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("Cannot read {here}/a/m.onnx: gone.", "Cannot read a/m.onnx: gone."),
        ("in {here}, or {here}/", "in ., or ."),
        ('File "{there}/x.py", line 3', 'File "…/x.py", line 3'),
        ("--loadInputs=x:{there}/x.bin,y:{home}/y.bin", "--loadInputs=x:…/x.bin,y:…/y.bin"),
        ("-I{there}/include \x1b[1m{there}/k.cu(3)", "-I…/include \x1b[1m…/k.cu(3)"),
        ("HOME={home}/ file://{there}/x", "HOME=~ file://…/x"),
        ("HOME={home} and {there} only", "HOME=~ and …/it's my there only"),
        ("glued{here}/x", "gluedx"),
        ("on a node: /scratch/bob/run and /far/bob/lib.so.1.", "on a node: …/run and …/lib.so.1."),
        ("../../../bob/store/model.onnx", "…/model.onnx"),
    ],
)
def test_a_path_is_made_relative_or_cut_to_its_name(places, text, shown):
    assert Paths().hidden(text.format(**places)) == shown


@pytest.mark.parametrize(
    "text",
    [
        "output '/encoder/layer.0/MatMul_output_0' and /conv/conv.weight",
        "https://example.org/docs/a.html hf://owner/repo/onnx/model.onnx",
        "results/tmp/best/load.py ../store/x.json 1/2 and / or",
    ],
)
def test_what_only_looks_like_one_stays(places, text):
    assert Paths().hidden(text) == text


def test_no_source_of_text_brings_one_into_the_page(places):
    path = f"{places['there']}/secret.bin"
    trials = [trial({}, 2.0), trial({"-cache": path}, 1.0)]
    trials.append(trial({"-b": "on"}, status="failed", reason=f"{'x ' * 170}{path}"))
    write_json(trial_file("model", 2), {"log_tail": f"last words of {path}"})
    fields = {"notes": [path], "environment": {"device": path, path: "1"}, "policy": path}
    far = "../" * 20 + path[1:]
    studies = [study(trials, engine=path, **fields), study(trials, "other", engine=far)]
    publish_all(Results(), studies, [{"name": "third", "error": f"Cannot read {path}."}])
    page = PAGE.read_text()
    assert "alice" not in page
    assert "last words of …/secret.bin" in page and "Cannot read …/secret.bin." in page
