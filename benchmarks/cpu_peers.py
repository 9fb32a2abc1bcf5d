"""Our CPU engine beside those of Olive, untuned OpenVINO and NNCF, under one accuracy limit.

Every tool gets the same samples. Each engine is then loaded as its user would load it, judged on
other inputs, and timed in turns with the rest. `python -m benchmarks.cpu_peers [FOLDER [MODEL...]]`
keeps the engines in a folder, and makes only those that are missing there.
"""

import json
import runpy
import sys
import time
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import geometric_mean, median
from tempfile import TemporaryDirectory
from typing import NamedTuple

import onnxruntime as ort

from benchmarks import peers
from benchmarks.real_models import SOURCES, save_samples
from benchmarks.recipes.losses import by_row, overall
from benchmarks.runs import measured_run, table
from routetune.backends.openvino.load import ov, sums_overflow
from routetune.files import made_once
from routetune.model.source import read_model
from tests.project import Project

_ROUNDS, _TURN_S, _REST_S = 9, 0.4, 0.25
_DEFAULT, _OURS = "ONNX Runtime", "routetune"
_PEERS = ("Olive", "OpenVINO", "NNCF")


class Task(NamedTuple):
    kind: str  # as Olive's transformer optimizer names it, or cnn
    metric: str
    limit: float
    seen: int = 128
    unseen: int = 400


TASKS = {
    "minilm": Task("bert", "cos", 0.02),
    "sst2": Task("bert", "top1", 0.05),
    "resnet18": Task("cnn", "top1", 0.05),
    "dinov2": Task("vit", "cos", 0.05, seen=48, unseen=100),
    "distilgpt2": Task("gpt2", "kl", 0.02, unseen=200),
}


class Entry:
    """One model, and the engines that the tools make of it."""

    def __init__(self, name, home):
        self.task, self._source, self._home = TASKS[name], SOURCES[name], home / name
        self._home.mkdir(parents=True, exist_ok=True)
        self._samples = made_once(self._home / "samples", self._save_samples)
        self._model = str(made_once(self._home / "model", self._save_model) / "model.onnx")

    def peers(self):
        """By tool and variant, how to load each."""
        kind, metric, limit, *_ = self.task
        given = self._model, self._samples, kind
        olive = made_once(self._home / "olive", partial(peers.run_recipe, "olive", *given))
        # NNCF's manual advises 7-bit weights for a processor without VNNI.
        given += metric, limit, "enable" if sums_overflow() else "first_layer_only"
        nncf = made_once(
            self._home / "nncf", lambda home: peers.run_recipe("nncf", *given, home / "model.xml")
        )
        return {
            (_DEFAULT, ""): partial(_session, self._model),
            **{("Olive", path.stem): partial(_session, path) for path in olive.glob("*.onnx")},
            ("OpenVINO", ""): partial(_compiled, self._model),
            ("NNCF", ""): partial(_compiled, nncf / "model.xml"),
        }

    def ours(self):
        folder, config = self._home / "routetune", {"backend": ["onnxruntime", "openvino"]}
        if not (cost := folder / "seconds").exists():
            accuracy = {"algorithm": self.task.metric, "threshold": self.task.limit}
            config |= {"model": self._model, "inputs": str(self._samples), "accuracy": accuracy}
            cost.write_text(f"{measured_run(Project(folder), **config).wall_s:.0f}")
        (contest,) = json.loads((folder / "results/summary.json").read_text())["contests"]
        (won,) = (one for one in contest["entrants"] if one["study"] == contest["winner"])
        load = runpy.run_path(str((folder / won["engine"]).with_name("load.py")))["load"]
        variant = f"{won['backend']}, {cost.read_text()} s"
        return {(_OURS, variant): lambda: _first_output(load())}

    def unseen(self):
        return list(islice(self._source.samples(), self.task.seen, sum(self.task[-2:])))

    def _save_samples(self, folder):
        save_samples(folder, islice(self._source.samples(), self.task.seen))

    def _save_model(self, folder):
        with TemporaryDirectory() as temporary:
            path = read_model(self._source.model(Path(temporary)))[1][0]
            (folder / "model.onnx").write_bytes(Path(path).read_bytes())


def _session(path):
    return _first_output(ort.InferenceSession(path, providers=["CPUExecutionProvider"]))


def _compiled(path):
    return _first_output(ov.Core().compile_model(path, "CPU"))


def _first_output(engine):
    run = partial(engine.run, None) if isinstance(engine, ort.InferenceSession) else engine
    return lambda sample: run(sample)[0]


def losses_of(engines, metric, samples):
    """An engine runs through all the samples at once, since idle threads slow the next one."""
    pairs = [(sample, engines[_DEFAULT, ""](sample)) for sample in samples]
    return {
        key: overall(metric, [by_row(metric, one, run(one), exact) for one, exact in pairs])
        for key, run in engines.items()
        if key[0] != _DEFAULT
    }


def speedups_of(engines, sample):
    """Each is the median over the rounds of its ratio to the default in that round."""
    times = {key: [] for key in engines}
    for number in range(_ROUNDS):
        for key in list(engines)[:: -1 if number % 2 else 1]:
            time.sleep(_REST_S)
            turn, end = [], time.perf_counter() + _TURN_S
            while len(turn) < 4 or time.perf_counter() < end:
                began = time.perf_counter()
                engines[key](sample)
                turn.append(time.perf_counter() - began)
            times[key].append(median(turn[1:]))
    plain = times[_DEFAULT, ""]
    return {k: median(a / b for a, b in zip(plain, own, strict=True)) for k, own in times.items()}


def row(name, home, leads):
    entry = Entry(name, home)
    engines = {key: load() for key, load in (entry.peers() | entry.ours()).items()}
    task, samples = entry.task, entry.unseen()
    losses, speedups = losses_of(engines, task.metric, samples), speedups_of(engines, samples[0])
    for key, loss in losses.items():
        print(f"{name}, {' '.join(key)}: {speedups[key]:.2f}x, loss {loss:.2g}", file=sys.stderr)

    def worth(key):
        return speedups[key] * (losses[key] <= task.limit)

    def cell(key):
        notes = [f"{losses[key]:.2g}" if losses[key] > 1e-6 else "0", key[1]]
        text = f"{speedups[key]:.2f}x ({', '.join(filter(None, notes))})"
        return text if worth(key) else f"~~{text}~~"

    *theirs, ours = (max((k for k in losses if k[0] == t), key=worth) for t in (*_PEERS, _OURS))
    leads.append(max(worth(ours), 1e-9) / max(1, *map(worth, theirs)))
    return [name, f"`{task.metric}` {task.limit}", *map(cell, [*theirs, ours]), f"{leads[-1]:.2f}x"]


def main(home, *names):
    leads, header = [], ["Model", "Limit", *_PEERS, _OURS, "Over the best peer"]
    table(header, (row(name, Path(home).absolute(), leads) for name in names or TASKS))
    print(f"\nThe geometric mean over the best peer is {geometric_mean(leads):.2f}x.")


if __name__ == "__main__":
    with TemporaryDirectory() as temporary:
        main(*sys.argv[1:] or [temporary])
