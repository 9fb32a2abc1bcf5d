"""Olive's recipes for the CPU: fusions and dynamic int8 for a transformer, static int8 for a CNN.

Each is also made with a scale for each channel, and with the 7-bit weights that x86 needs without
VNNI. The benchmark takes whichever is fastest within the limit.
"""

import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from olive.data.config import DataConfig
from olive.data.registry import Registry
from olive.model import ONNXModelHandler
from olive.passes.olive_pass import create_pass_from_dict
from olive.passes.onnx.quantization import OnnxDynamicQuantization, OnnxStaticQuantization
from olive.passes.onnx.transformer_optimization import OrtTransformersOptimization

from . import read_samples

_VARIANTS = {
    "int8": {},
    "int8 by channel": {"per_channel": True},
    "7-bit by channel": {"per_channel": True, "reduce_range": True},
}


@Registry.register_dataset()
def pictures(folder, **_):
    return [({"x": torch.from_numpy(sample["x"][0])}, 0) for sample in read_samples(folder)]


def main(path, folder, kind, results):
    with TemporaryDirectory() as scratch:

        def apply(step, config, model, name):
            made = create_pass_from_dict(step, config, disable_search=True)
            return made.run(model, str(Path(scratch) / name))

        def keep(model, name):
            shutil.copyfile(model.model_path, Path(results) / f"{name}.onnx")

        model, step, config = ONNXModelHandler(path), OnnxDynamicQuantization, {}
        if kind == "cnn":
            loading = {"type": "pictures", "params": {"folder": folder}}
            data = DataConfig(name="pictures", load_dataset_config=loading)
            step, config = OnnxStaticQuantization, {"data_config": data, "activation_type": "uint8"}
        else:
            model = apply(OrtTransformersOptimization, {"model_type": kind}, model, "fused")
            keep(model, "fused")
        for number, (name, variant) in enumerate(_VARIANTS.items()):
            keep(apply(step, config | variant, model, str(number)), name)


main(*sys.argv[1:])
