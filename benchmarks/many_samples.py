"""What more samples cost: one small study, on a folder that grows tenfold."""

import numpy as np

from benchmarks.runs import fresh_project, measured_run, table
from tests import models


def row(count):
    with fresh_project() as project:
        (folder := project.folder / "samples").mkdir()
        for number, x in enumerate(np.random.default_rng(0).normal(size=(count, 1, 512))):
            np.savez(folder / f"{number}.npz", x=x.astype(np.float32))
        cost = measured_run(
            project,
            model=models.save(models.mlp(width=512), project.folder / "model.onnx"),
            inputs="samples",
            accuracy={"algorithm": "cos", "threshold": 0.01},
            budget={"builds": 12},
        )
        bound = project.study["accuracy"]["bound"]["most"]
        return [f"{count:,}", f"{cost.wall_s:.0f} s", f"{cost.peak_mb:.0f} MB", f"{bound:.2%}"]


if __name__ == "__main__":
    table(["Samples", "Wall", "Memory", "Stated bound"], map(row, (300, 3000)))
