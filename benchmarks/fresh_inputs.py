"""Whether a limit holds on new inputs: tunes on 300 samples, then checks 2,000 others.

The engine is loaded through its load.py, and judged here without routetune's own check.
"""

import runpy
import sys
from itertools import islice

import onnxruntime as ort

from benchmarks.real_models import SOURCES, save_samples
from benchmarks.recipes.losses import POOLED, by_row, overall
from benchmarks.runs import fresh_project, measured_run, table
from routetune.model.source import read_model

SAMPLES, FRESH = 300, 2000
STUDIES = {
    "sst2": ("sst2", "lInf", 0.5),
    "minilm": ("minilm", "cos", 0.02),
    "resnet18": ("resnet18", "lInf", 1),
    "resnet18-top1": ("resnet18", "top1", 0.05),
    "distilgpt2": ("distilgpt2", "kl", 0.02),
}


def fresh_losses(engine, model, metric, samples):
    options = ort.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    sessions = [
        runpy.run_path(str(engine.with_name("load.py")))["load"](),
        ort.InferenceSession(read_model(model)[1][0], options),
    ]
    for sample in samples:
        ours, exact = (session.run(None, sample)[0] for session in sessions)
        yield by_row(metric, sample, ours, exact)


def row(name):
    source, metric, limit = STUDIES[name]
    with fresh_project() as project:
        model, stream = SOURCES[source].model(project.folder), SOURCES[source].samples()
        (folder := project.folder / "samples").mkdir()
        save_samples(folder, islice(stream, SAMPLES))
        accuracy = {"algorithm": metric, "threshold": limit}
        cost = measured_run(project, model=model, inputs=str(folder), accuracy=accuracy)
        study = project.study
        engine = project.folder / study["engine"]
        losses = list(fresh_losses(engine, model, metric, islice(stream, FRESH)))
        bound, (low, high) = study["accuracy"]["bound"]["most"], study["speedup_interval"]
        if metric in POOLED:
            claim, found = f"loss of {bound:.2g}", f"loss of {overall(metric, losses):.2g}"
        else:
            over = sum(each.max() > limit for each in losses)
            claim, found = f"{bound:.1%} over", f"{over} over ({over / len(losses):.2%})"
        speed = f"{study['speedup']:.2f}x ({low:.2f} to {high:.2f})"
        effort = f"{study['builds']}, {cost.wall_s:.0f} s"
        return [source, f"`{metric}` {limit}", speed, effort, claim, found]


if __name__ == "__main__":
    header = ["Model", "Limit", "Speedup (95% interval)", "Builds, wall", "Stated bound"]
    table([*header, f"On {FRESH:,} fresh inputs"], map(row, sys.argv[1:] or STUDIES))
