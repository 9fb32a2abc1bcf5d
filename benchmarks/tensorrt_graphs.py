"""Our quantized graphs beside ModelOpt's: what TensorRT-RTX makes of each, and each one's loss.

No GPU is needed, and nothing is timed. The losses are those of the graphs on ONNX Runtime's CPU
kernels. `python -m benchmarks.tensorrt_graphs [FOLDER [MODEL...]]` keeps ModelOpt's graphs there.
"""

import shutil
import subprocess
import sys
from functools import partial
from itertools import islice
from pathlib import Path
from subprocess import DEVNULL
from tempfile import TemporaryDirectory

import numpy as np
import onnxruntime as ort
from huggingface_hub import hf_hub_download

from benchmarks import networks, peers
from benchmarks.real_models import crops, save_samples, tokenized
from benchmarks.runs import table
from tests import models
from tests.schedule import schedule_of

_SEEN, _UNSEEN = 32, 64  # sentences or pictures
_MINILM = "Xenova/all-MiniLM-L6-v2"
_MODELOPT = """
import sys, numpy as np
from modelopt.onnx.quantization import quantize
model, data, mode, method, shapes, output = sys.argv[1:]
quantize(
    model, mode, dict(np.load(data)), calibration_method=method, calibration_shapes=shapes,
    calibration_eps=["cpu"], output_path=output,
)"""
# Entropy is its default for int8, and `max` for FP8.
_THEIRS = {"int8": ("entropy", "max"), "fp8": ("max",)}
_PLACED = {("DINOv2-small", "int8"): ["-qdq:1:residual=on"]}  # beside the default placement


def _minilm(_batch, path):
    shutil.copyfile(hf_hub_download(_MINILM, "onnx/model.onnx"), path)


def _made(network, batch, path):
    models.save(network(batch=batch), path)


def _sentences():
    return (one | {"token_type_ids": 0 * one["input_ids"]} for one in tokenized(_MINILM, 128, 0))


_pictures = partial(crops, _SEEN + _UNSEEN, seed=1)
MODELS = {  # how to write it, its batch size, and its inputs
    "MiniLM": (_minilm, 8, _sentences),
    "ResNet-18": (partial(_made, networks.resnet18), 8, _pictures),
    "DINOv2-small": (partial(_made, networks.dinov2), 2, _pictures),
    "distilgpt2": (
        *(partial(_made, networks.distilgpt2), 4),
        partial(tokenized, "distilbert/distilgpt2", 32, 50256),
    ),
}


def joined(samples):
    return {name: np.concatenate([one[name] for one in samples]) for name in samples[0]}


def rows_of(path, batches):
    """The first output for each sentence or picture, without its padding."""
    options = ort.SessionOptions()
    # It folds the weights' Q/DQ, and fuses none into kernels that round in their own way.
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    options.log_severity_level = 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = ort.InferenceSession(path, options, ["CPUExecutionProvider"])
    for batch in batches:
        for at, row in enumerate(session.run(None, batch)[0]):
            shown = row[batch["attention_mask"][at] > 0] if "attention_mask" in batch else row
            yield shown.ravel().astype(float)


def judged(path, unseen, exact):
    schedule = schedule_of(path, unseen[0])
    pairs = zip(rows_of(path, unseen), exact, strict=True)
    losses = [1 - a @ b / np.sqrt((a @ a) * (b @ b)) for a, b in pairs]
    sizes = len(schedule.steps), schedule.fused_attentions, f"{schedule.plan_bytes / 1e6:.2f}"
    return [*sizes, f"{np.mean(losses):.2g}", f"{max(losses):.2g}"]


def compared(name, folder):
    write, size, stream = MODELS[name]
    singles = list(islice(stream(), _SEEN + _UNSEEN))
    batches = [joined(singles[at : at + size]) for at in range(0, len(singles), size)]
    seen, unseen = batches[: _SEEN // size], batches[_SEEN // size :]
    (samples := folder / "samples").mkdir(parents=True, exist_ok=True)
    save_samples(samples, seen)
    np.savez(data := folder / "calibration.npz", **joined(seen))
    write(size, model := folder / "model.onnx")
    exact = list(rows_of(model, unseen))
    shapes = ",".join(f"{key}:{'x'.join(map(str, a.shape))}" for key, a in seen[0].items())
    for kind, methods in _THEIRS.items():
        for method in methods:
            if not (path := folder / f"modelopt-{kind}-{method}.onnx").exists():
                peers.run_with("modelopt", _MODELOPT, model, data, kind, method, shapes, path)
            yield [name, kind, f"ModelOpt, {method}", *judged(path, unseen, exact)]
        for more in ["", *_PLACED.get((name, kind), ())]:
            command = [sys.executable, "-m", "routetune", "convert", model, "--backend=tensorrt"]
            command += [f"--route=-precision={kind} {more}", "--inputs", samples, "--force"]
            subprocess.run(
                [*command, "-o", path := folder / "ours.onnx"], check=True, stderr=DEVNULL
            )
            yield [
                name,
                kind,
                "routetune" + f", `{more}`" * bool(more),
                *judged(path, unseen, exact),
            ]


def main(home, *names):
    header = ["Model", "Kind", "Graph", "Steps", "Fused attentions", "Plan, MB", "Mean loss"]
    rows = (row for name in names or MODELS for row in compared(name, Path(home) / name))
    table([*header, "Worst loss"], rows)


if __name__ == "__main__":
    with TemporaryDirectory() as temporary:
        main(*sys.argv[1:] or [temporary])
