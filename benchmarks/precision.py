"""Precision by parts, under half the loss of whole-model int8: ONNX Runtime on two cores."""

import runpy
import sys
from pathlib import Path

from benchmarks import real_models
from benchmarks.runs import fresh_project, measured_run, table
from routetune.measure.losses import losses
from routetune.measure.settings import Accuracy
from routetune.model.source import read_model
from tests import graphs

UNSEEN = {
    "minilm": real_models.unseen_sentences,
    "resnet18": lambda: real_models.crops(32, seed=1),
    "distilbert": real_models.unseen_sentences,
}


def row(name):
    with fresh_project() as whole, fresh_project() as project:
        config = getattr(real_models, name)(project.folder)
        anything = {"accuracy": {"algorithm": "cos", "threshold": 1, "shorten": False}}
        measured_run(whole, **config | anything, routes="-precision=[keep|int8]", search="fast")
        int8_loss = whole.trial(1)["loss"]
        config["accuracy"] = {"algorithm": "cos", "threshold": int8_loss / 2}
        cost, study = measured_run(project, **config), project.study
        unseen = sorted(_losses(project.folder / study["engine"], config["model"], UNSEEN[name]()))
        low, high = study["speedup_interval"]
        within = [loss for loss in unseen if loss <= int8_loss / 2]
        return [
            name,
            f"{whole.study['speedup']:.2f}x, {int8_loss:.2g}",
            f"{study['speedup']:.2f}x ({low:.2f} to {high:.2f}), {study['accuracy']['loss']:.2g}",
            f"{study['builds']}, {cost.wall_s:.0f} s",
            f"{len(within)} of {len(unseen)}",
            ", ".join(f"{loss:.2g}" for loss in unseen[len(within) :]),
        ]


def _losses(engine: Path, model: str, samples):
    session = runpy.run_path(str(engine.with_name("load.py")))["load"]()
    names, source = [port.name for port in session.get_inputs()], read_model(model)[1][0]
    for sample in samples:
        (exact,) = graphs.run(source, sample).values()
        (ours,) = session.run(None, {name: sample[name] for name in names})
        yield losses(ours, exact, Accuracy())["cos"]


if __name__ == "__main__":
    header = ["Model", "Whole int8: speedup, loss", "By parts: speedup, loss", "Builds, wall"]
    table(
        [*header, "Unseen inputs within the limit", "The others"], map(row, sys.argv[1:] or UNSEEN)
    )
