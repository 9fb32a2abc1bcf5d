"""The real models that the workflow is timed on, as configs."""

from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from matplotlib import cbook, image
from onnx import helper
from safetensors.numpy import load_file

from tests import models
from tests.project import ROOT

ACCURACY = {"algorithm": "cos", "threshold": 0.02}
MINILM = "hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx"


def minilm(_folder: Path) -> dict:
    inputs = sorted(map(str, (ROOT / "config/samples").glob("*.npz")))
    return {"model": MINILM, "inputs": inputs, "accuracy": ACCURACY}


def resnet18(folder: Path) -> dict:
    """timm's trained weights, on crops of the photograph that comes with matplotlib."""
    photo = image.imread(cbook.get_sample_data("grace_hopper.jpg")) / 255
    photo = ((photo - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(2, 0, 1)
    inputs = [str(folder / f"crop{number}.npz") for number in range(4)]
    for number, path in enumerate(inputs):
        corner = slice(80 * number, 80 * number + 224)
        np.savez(path, x=photo[None, :, corner, corner].astype(np.float32))
    model = models.save(_resnet18(), folder / "resnet18.onnx")
    return {"model": model, "inputs": inputs, "accuracy": ACCURACY}


def _resnet18():
    weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    nodes = []

    def add(operator, *inputs, output=None, **attributes):
        output = output or f"t{len(nodes)}"
        nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def convolve(x, conv, norm, stride):
        pad = weights[f"{conv}.weight"].shape[-1] // 2
        x = add("Conv", x, f"{conv}.weight", strides=[stride] * 2, pads=[pad] * 4)
        parts = ("weight", "bias", "running_mean", "running_var")
        return add("BatchNormalization", x, *(f"{norm}.{part}" for part in parts))

    x = add("Relu", convolve("x", "conv1", "bn1", 2))
    x = add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for block in (f"layer{stage}.{place}" for stage in range(1, 5) for place in range(2)):
        narrows = f"{block}.downsample.0.weight" in weights
        y = add("Relu", convolve(x, f"{block}.conv1", f"{block}.bn1", 2 if narrows else 1))
        y = convolve(y, f"{block}.conv2", f"{block}.bn2", 1)
        if narrows:
            x = convolve(x, f"{block}.downsample.0", f"{block}.downsample.1", 2)
        x = add("Relu", add("Add", x, y))
    x = add("Flatten", add("GlobalAveragePool", x))
    add("Gemm", x, "fc.weight", "fc.bias", output="y", transB=1)
    used = {name: array for name, array in weights.items() if "num_batches" not in name}
    ports = [("x", models.FLOAT, [1, 3, 224, 224])], [("y", models.FLOAT, [1, 1000])]
    return models.make(nodes, *ports, used)
