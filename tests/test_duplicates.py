import subprocess
import sys

import pytest

from routetune.cli.options import config_of
from routetune.errors import ConfigError
from tests.project import ROOT, Project

TWICE = "model: m.onnx\naccuracy: {threshold: 0.1}\nseed: 1\naccuracy: {algorithm: cos}\n"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TWICE, "line 4: the key 'accuracy' is a duplicate of that on line 2"),
        ("inputs:\n- {x: a}\n- x: a\n  'x': b", "line 4: the key 'x'"),
        ("a:\n  <<: {b: 1}\n  <<: {c: 1}", "line 3: the key '<<'"),
        ("shapes:\n  1: 2x3\n  '1': 4x3", "line 3: the key '1'"),
        ("a: &a {b: 1}\nc:\n  <<: *a\n  b: 2\n  b: 3", "line 5: the key 'b'"),
        ('{\n\t"a": [{"b": "}",\n\t"\\u0062"\n: 2}]}', "line 3: the key 'b'"),
        ('{"a": {"a": "\\"a\\":"},\r\n"a": 1}', "line 2: the key 'a'"),
    ],
)
def test_a_duplicate_key_is_refused_with_its_line(tmp_path, text, cause):
    (file := tmp_path / "tune.yaml").write_text(text)
    with pytest.raises(ConfigError, match=f"tune.yaml, {cause}"):
        config_of([str(file)])


def test_anchors_and_merge_keys_work(tmp_path):
    text = "a: &a {x: 1, y: 1}\nb: &b {<<: *a, x: 2}\nc:\n  <<: [*b, {z: 3}]\nd: &d [*d]"
    (file := tmp_path / "tune.yaml").write_text(text)
    assert config_of([str(file)])["c"] == {"x": 2, "y": 1, "z": 3}


@pytest.mark.parametrize(
    ("arguments", "place"),
    [
        ([], "config/config.yaml, line 4"),
        (["--configfile", "config/config.yaml"], "config/config.yaml, line 4"),
        (["--config", "model=m.onnx", "budget={builds: 1, builds: 2}"], "--config budget, line 1"),
    ],
)
def test_plain_snakemake_refuses_one_too(tmp_path, arguments, place):
    project = Project(tmp_path / "work")
    (project.folder / "config").mkdir()
    (project.folder / "config/config.yaml").write_text(TWICE)
    command = [sys.executable, "-m", "snakemake", "-s", ROOT / "Snakefile", "-c1", *arguments]
    ended = subprocess.run(command, cwd=project.folder, env=project.env, capture_output=True)
    assert ended.returncode == 1
    assert place in ended.stderr.decode()
    assert b"Traceback" not in ended.stderr
