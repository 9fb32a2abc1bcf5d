"""Runs each snippet that the page offers."""

import shutil
import subprocess
from pathlib import Path

from routetune.backends import BACKENDS
from routetune.backends.kernel.table import JSON_FILE
from routetune.files import write_json
from tests import models
from tests.backends.tensorrt.studies import Study
from tests.doubles.swap import doubles

AWKWARD = Path("""it's a "$(folder)" \\n {é}""")


def snippet(backend, file):
    return BACKENDS[backend].loading(AWKWARD / file)["code"]


def test_a_real_runs_page_loads_its_engine(project, tab, monkeypatch):
    project.run(
        model=models.save(models.mlp(), project.folder / "<b> é.onnx"),
        shapes={"x": "4x32"},
        mode="baseline",
        timing={"warmup_seconds": 0.002, "min_seconds": 0.005, "max_seconds": 0.02},
    )
    page = tab.open(project.results / "report.html")
    assert f"the default route takes {project.study['best_ms']:.4g} ms" in page.texts("h1")[0]
    assert page.texts(".trials .tag") == ["default"]
    assert page.texts(".subject dd")[0] == "<b> é.onnx"
    assert page.texts(".inputs td") == ["x generated values", "float32", "4x32", "one shape"]
    assert page.complaints == []
    monkeypatch.chdir(project.folder)
    exec(page.each(".code pre", "node.textContent")[0], names := {})
    assert names["session"].run(None, names["inputs"])[0].shape == (4, 32)


def test_a_tensorrt_engine_loads(here):
    with doubles():
        study = Study(here, models.mlp(), shapes={"x": "2x32"})
        shutil.move(study.build(), AWKWARD)
        exec(snippet("tensorrt", study.backend.engine_file), names := {})
        assert names["engine"].num_io_tensors == 2
        assert names["context"].nvtx_verbosity.name == "LAYER_NAMES_ONLY"


def test_a_kernels_launch_is_read(here, capsys):
    launch = {"global_size": [64, 64], "local_size": [4, 8], "defines": {"N": "2"}}
    write_json(AWKWARD / JSON_FILE, {"launches": [launch]})
    exec(snippet("opencl", JSON_FILE), {})
    assert capsys.readouterr().out == "[64, 64] [4, 8] {'N': '2'}\n"


def test_trtexec_gets_the_path_as_one_word(here):
    script = 'trtexec() { printf "%s|" "$@"; }\n' + snippet("trtexec", "engine.plan")
    words = subprocess.check_output(["sh", "-c", script], text=True)
    assert words == f"--loadEngine={AWKWARD}/engine.plan|"
