"""A working directory in which the real snakemake runs the real workflow."""

import csv
import json
import os
import subprocess
import sys
import time
from itertools import pairwise
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SWITCHES = {f"-{name}": ["off", "on"] for name in "abcd"}
# Without these, trtexec checks nothing, whatever its --accuracyThreshold.
REFERENCES = ("--loadInputs=x:x.bin", "--loadRefOutputs=y:y.bin")


def thorough(*cases):
    """Further cases of a slow test, which only `make test-all` runs."""
    return [pytest.param(case, marks=pytest.mark.thorough) for case in cases]


def _is_rebuild(call):
    return any("/scratch/rebuilt-" in word for word in call["argv"])


class Project:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.results = self.folder / "results"
        (self.folder / "bin").mkdir(parents=True)
        self.config = {}
        self.script = {"knobs": SWITCHES}
        self.env = os.environ | {
            "FAKE_TRTEXEC": str(self.folder / "script.json"),
            "CUDA_VISIBLE_DEVICES": "0,1",
            "PATH": f"{self.folder / 'bin'}{os.pathsep}{os.environ['PATH']}",
            "TMPDIR": str(self.folder),  # device locks of its own, so tests do not wait for others
        }
        self.install_gpus()
        self._seen = 0

    def install_gpus(self, *names):
        """Puts an nvidia-smi on the path that lists these, and so hides any real one."""
        rows = "".join(f"echo '{n}, GPU-{n}f, {name}, 600.1'\n" for n, name in enumerate(names))
        tool = self.folder / "bin" / "nvidia-smi"
        tool.write_text(f"#!/bin/sh\n{rows}")
        tool.chmod(0o755)

    def write_trtexec_files(self):
        for name in ("model.onnx", "x.bin", "y.bin"):
            (self.folder / name).write_text("the stand-in never reads this")

    def use_trtexec(self, *flags, **script):
        self.write_trtexec_files()
        command = [sys.executable, "-S", str(ROOT / "tests/fake_trtexec.py"), "--onnx=model.onnx"]
        self.config |= {"backend": "trtexec", "trtexec": [*command, *flags], "search": "fast"}
        self.script |= script
        return self

    def start(self, *arguments, cores=2, **config):
        """`config` is added to that of the earlier runs."""
        self.config |= config
        (self.folder / "config.json").write_text(json.dumps(self.config))
        (self.folder / "script.json").write_text(json.dumps(self.script))
        command = [sys.executable, "-m", "snakemake", *arguments, "-s", str(ROOT / "Snakefile")]
        return subprocess.Popen(
            [*command, "--configfile", "config.json", "--cores", str(cores), "--quiet", "rules"],
            cwd=self.folder,
            env=self.env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def run(self, *arguments, ok=True, **config):
        process = self.start(*arguments, **config)
        output = process.communicate(timeout=900)[0]
        assert (process.returncode == 0) == ok, output
        assert "Traceback" not in output, output
        return output

    def calls(self, *events):
        log = self.folder / "calls.jsonl"
        rows = map(json.loads, log.read_text().splitlines() if log.exists() else [])
        return [row for row in rows if row["event"] in events]

    def new_builds(self):
        """The changes of each route that a trial built since this was last asked."""
        builds = [row for row in self.calls("build") if not _is_rebuild(row)]
        fresh, self._seen = builds[self._seen :], len(builds)
        return sorted(self.changes(row["route"]) for row in fresh)

    def rebuilds(self):
        """The changes of each route that a verdict built, in order."""
        return [self.changes(row["route"]) for row in self.calls("build") if _is_rebuild(row)]

    def busy(self):
        """By device, when each build began and ended. One that was killed is left out."""
        spans, began = {}, {}
        for row in self.calls("build", "built"):
            key = (row["device"], row["route"], *row["argv"])
            if row["event"] == "build":
                began[key] = row["at"]
            else:
                spans.setdefault(row["device"], []).append((began[key], row["at"]))
        return spans

    def assert_no_device_was_shared(self):
        for spans in self.busy().values():
            assert all(one[1] <= after[0] for one, after in pairwise(sorted(spans)))

    def changes(self, route):
        defaults = {f"{name}={values[0]}" for name, values in self.script["knobs"].items()}
        return " ".join(sorted(set(route.split()) - defaults))

    def wait_for(self, condition, process):
        deadline = time.monotonic() + 120
        while not condition():
            assert process.poll() is None, process.stdout.read()
            assert time.monotonic() < deadline
            time.sleep(0.02)

    @property
    def summary(self):
        return json.loads((self.results / "summary.json").read_text())

    @property
    def study(self):
        return self.summary["studies"][0]

    @property
    def trials(self):
        with (self.results / "trials.csv").open(newline="") as table:
            return list(csv.DictReader(table))

    @property
    def statuses(self):
        return {row["changes"]: row["status"] for row in self.trials}

    def trial(self, index):
        return json.loads((self.results / self.study["name"] / f"routes/{index}.json").read_text())

    def stored(self, pattern):
        return sorted((self.results / ".store").glob(f"*/{pattern}"))
