"""What screening on a part saves, and the memory that splitting and merging a large model takes."""

import numpy as np
import onnx
from onnx import helper

from benchmarks import real_models
from benchmarks.runs import fresh_project, measured_run, table
from routetune.space.route import spell
from tests import models

_WIDTH, _LAYERS = 4096, 38  # 2.55 GB


def screening():
    for scope in ("whole", "part"):
        with fresh_project() as project:
            inputs = real_models.minilm(project.folder)["inputs"]
            cost = measured_run(project, model=real_models.MINILM, inputs=inputs, screen_on=scope)
            study, seconds = project.study, sum(float(r["build_s"] or 0) for r in project.trials)
        winner = f"{study['speedup']:.2f}x, {spell(study['changes']) or 'the default'}"
        yield [f"`{scope}`", study["builds"], f"{seconds:.1f} s", f"{cost.wall_s:.0f} s", winner]


def memory():
    with fresh_project() as project:
        size = _write_large_model(project.folder)
        for target in ("split", "merge"):
            cost = measured_run(project, target, model="large.onnx")
            yield [
                f"`{target}`",
                f"{size:.0f} MB",
                f"{cost.peak_mb:.0f} MB",
                f"{cost.wall_s:.0f} s",
            ]


def _write_large_model(folder):
    nodes, tables, rng = [], [], np.random.default_rng(0)
    with (folder / "large.bin").open("wb") as stream:
        for layer in range(_LAYERS):
            content = (rng.standard_normal((_WIDTH, _WIDTH), np.float32) / 64).tobytes()
            place = {"location": "large.bin", "offset": stream.tell(), "length": len(content)}
            stream.write(content)
            tensor = onnx.TensorProto(name=f"w{layer}", data_type=models.FLOAT, dims=[_WIDTH] * 2)
            tensor.data_location = onnx.TensorProto.EXTERNAL
            for key, value in place.items():
                tensor.external_data.add(key=key, value=str(value))
            tables.append(tensor)
            nodes.append(helper.make_node("MatMul", [f"x{layer}", tensor.name], [f"m{layer}"]))
            nodes.append(helper.make_node("Tanh", [f"m{layer}"], [f"x{layer + 1}"]))
        size = stream.tell() / 1e6
    model = models.make(nodes, *([(f"x{n}", models.FLOAT, [1, _WIDTH])] for n in (0, _LAYERS)))
    model.graph.initializer.extend(tables)
    (folder / "large.onnx").write_bytes(model.SerializeToString())
    return size


if __name__ == "__main__":
    table(["`screen_on`", "Builds", "Time in builds", "Wall", "Result"], screening())
    table(["Target", "Model", "Peak memory", "Wall"], memory())
