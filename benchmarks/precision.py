"""Precision by parts, under half the loss of whole-model int8: ONNX Runtime on two cores."""

import sys

from benchmarks import real_models
from benchmarks.runs import fresh_project, measured_run, table

MODELS = ("minilm", "resnet18", "distilbert")


def row(name):
    with fresh_project() as whole, fresh_project() as project:
        config = getattr(real_models, name)(project.folder)
        loose = {"accuracy": {"algorithm": "cos", "threshold": 0.5}}
        measured_run(whole, **config | loose, routes="-precision=[keep|int8]", search="fast")
        default, int8 = whole.trial(0), whole.trial(1)
        config["accuracy"] = {"algorithm": "cos", "threshold": min(int8["loss"] / 2, 0.5)}
        cost, study = measured_run(project, **config), project.study
        low, high = study["speedup_interval"]
        return [
            name,
            f"{default['time_ms'] / int8['time_ms']:.2f}x, {int8['loss']:.2g}",
            f"{study['speedup']:.2f}x ({low:.2f} to {high:.2f}), {study['accuracy']['loss']:.2g}",
            f"{study['builds']}, {cost.wall_s:.0f} s",
        ]


if __name__ == "__main__":
    header = ["Model", "Whole int8: speedup, loss", "By parts: speedup, loss", "Builds, wall"]
    table(header, map(row, sys.argv[1:] or MODELS))
