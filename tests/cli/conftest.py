import json
import shlex
import subprocess
import sys

import pytest

from routetune.cli.app import main
from tests.project import ROOT, Project


class Shell(Project):
    """A user's folder, with the stand-in trtexec on the path."""

    def __init__(self, folder):
        super().__init__(folder)
        self.write_trtexec_files()
        fake = shlex.join([sys.executable, "-S", str(ROOT / "tests/fake_trtexec.py")])
        (program := self.folder / "bin/trtexec").write_text(f'#!/bin/sh\nexec {fake} "$@"\n')
        program.chmod(0o755)
        self.env["PYTHONPATH"] = str(ROOT / "scripts")

    def spawn(self, *words, **options):
        (self.folder / "script.json").write_text(json.dumps(self.script))
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        if words[0] == "routetune":
            words = [sys.executable, "-m", *words]
        return subprocess.Popen(words, cwd=self.folder, env=self.env, **pipes | options)

    def __call__(self, line, status=0):
        process = self.spawn(*shlex.split(line))
        output = process.communicate(timeout=900)[0]
        assert process.returncode == status, output
        assert "Traceback" not in output, output
        return output

    def rows(self, name="best_config.json"):
        return [json.loads(line) for line in (self.folder / name).read_text().splitlines()[1:]]


@pytest.fixture
def shell(tmp_path):
    return Shell(tmp_path / "a user's {folder}")


@pytest.fixture
def refusal(shell, monkeypatch):
    """The message with which a command line is refused. It runs in this process, to save time."""
    monkeypatch.chdir(shell.folder)
    for name in ("PATH", "CUDA_VISIBLE_DEVICES"):
        monkeypatch.setenv(name, shell.env[name])

    def refuse(line):
        monkeypatch.setattr(sys, "argv", shlex.split(line))
        with pytest.raises(SystemExit) as ending:
            main()
        assert str(ending.value.code).startswith("routetune: ")
        return ending.value.code

    return refuse
