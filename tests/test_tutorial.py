"""Follows docs/tutorial.md. To see each step's output: pytest -s tests/test_tutorial.py

A `python` block is the file that its first line names. A `console` block is a command and its
output, and a `text` block is more of the output of the command before it.
"""

import os
import re
import shlex
import subprocess
import sys
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import pytest
from typer.main import get_command

from routetune.cli.app import app
from routetune.cli.samples import spread
from tests.project import ROOT

BLOCKS = re.findall(r"(?ms)^```(\w+)\n(.*?)^```", (ROOT / "docs/tutorial.md").read_text())
# What timings decide: the trials, the settings that win, the warnings, and what `compare` finds.
BY_TIMING = re.compile(
    r"\[ *[1-9]\d*\]|\w+: round|(winner|policy|route|credit|warning|next) |After has"
    r"|Nothing has regressed|No knob has changed|-\S+ "
)
FIGURE = re.compile(r"(?<![A-Za-z\d])\d+([.,]\d+)*(e-\d+)?")


@dataclass
class Step:
    words: list[str]
    output: list[str]

    def __str__(self):
        return shlex.join(self.words)


def steps():
    found = []
    for language, text in BLOCKS:
        if language == "console":
            command, *output = text.replace("\\\n", "").splitlines()
            found.append(Step(shlex.split(command.removeprefix("$ ")), output))
        elif language == "text":
            found[-1].output += text.splitlines()
    return found


def outline(line):
    """The line without its figures or its alignment."""
    return " ".join(FIGURE.sub("#", line).split())


def missing(shown, printed):
    """The page's lines that were not printed. One that ends in three dots is only a beginning."""
    have = [outline(line) for line in printed.splitlines()]

    def found(line):
        start, cut, _ = line.partition("...")
        return any(one.startswith(start) if cut else one == line for one in have)

    return [line for line in shown if not (BY_TIMING.match(line.strip()) or found(outline(line)))]


def lost_to_load(printed):
    """Whether only a speed was at fault, which other programs can bring about."""
    endings = r"has failed: speed\.|could not be checked: speed\.|which is slower beyond noise\."
    return bool(re.search(endings, printed))


def python_with_torch():
    if all(map(find_spec, ("torch", "onnxscript", "sklearn"))):
        return sys.executable
    from benchmarks import peers

    peers.run_with("tutorial", "import torch")
    return Path(sys.prefix) / "peers/tutorial/bin/python"


@pytest.mark.parametrize("step", [s for s in steps() if s.words[0] == "routetune"], ids=str)
def test_the_parser_accepts_the_command(step):
    name, *arguments = spread(step.words[1:])
    get_command(app).commands[name].make_context(name, arguments)


def test_only_figures_may_differ_from_the_page():
    shown = ["...", "  accuracy  top1 loss 0.002, within 0.02"]
    assert not missing(shown, "accuracy top1 loss 1e-05, within 0.5")
    assert missing(shown, "accuracy top5 loss 0.002, within 0.02") == shown[1:]


@pytest.mark.thorough
def test_the_tutorial_runs_as_shown(tmp_path):
    scripts = {text.split()[1]: text for language, text in BLOCKS if language == "python"}
    for name, text in scripts.items():
        (tmp_path / name).write_text(text)
    trainer, faults = python_with_torch(), {}
    path = os.pathsep.join(filter(None, [str(ROOT / "scripts"), os.environ.get("PYTHONPATH")]))
    for step in steps():
        program, *arguments = step.words
        start = {"routetune": [sys.executable, "-m", "routetune"]}.get(program, [program])
        if program == "python":
            trains = re.search("torch|sklearn", scripts[arguments[0]])
            start = [trainer if trains else sys.executable]
        done = subprocess.run(
            [*start, *arguments],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": path},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=900,
        )
        print(f"\n$ {step}\n{done.stdout}", end="", flush=True)
        if lost_to_load(done.stdout):
            assert done.returncode == 1
            continue
        assert done.returncode == 0, step
        if lines := missing(step.output, done.stdout):
            faults[str(step)] = lines
    assert not faults
