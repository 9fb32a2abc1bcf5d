"""Models and set-up that the tests with doubles share with those on a real GPU."""

from dataclasses import dataclass, field
from importlib.util import find_spec
from itertools import count
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper

from routetune.backends import backend_class
from routetune.config import Settings
from routetune.model import tensors
from routetune.model.tensors import dtype_named
from tests import models

FLOAT, INT64 = models.FLOAT, models.INT64
IO_TYPES = {
    "float32": [1.5, -2, 0],
    "float64": [1.5, -2, 0],
    "float16": [1.5, -2, 0],
    "bfloat16": [1.5, -2, 2.0**100],
    "float8_e4m3fn": [1.5, -2, 448],
    "float4_e2m1fn": [1.5, -6, 0.5, 3],
    "int4": [-8, 7, -1, 2],
    "int8": [-128, 127, 0],
    "uint8": [255, 0, 7],
    "int32": [-(2**31), 5, 0],
    "int64": [2**40, -1, 0],
    "bool": [True, False, True],
}


def installed():
    """The back end of whichever TensorRT there is. The double counts as the full one."""
    full = getattr(find_spec("tensorrt"), "name", None) == "tensorrt"
    return "tensorrt" if full else "tensorrt-rtx"


class Study:
    """A prepared back end. Each sample is a dict of arrays."""

    def __init__(self, folder, model, samples=(), external=False, **config):
        self.folder, self._numbers = folder, count()
        inputs = [str(folder / f"input-{number}.npz") for number in range(len(samples))]
        for path, sample in zip(inputs, samples, strict=True):
            np.savez(path, **sample)
        path = models.save(model, folder / "model.onnx", external)
        settings = Settings.of({"model": path, "backend": installed(), "inputs": inputs} | config)
        kind = backend_class(settings.backend)
        self.backend = kind(settings, folder, kind(settings, folder).prepare())
        self.samples = [tensors.load(Path(sample)) for sample in self.backend.case.samples]

    def new_folder(self):
        folder = self.folder / f"engine-{next(self._numbers)}"
        folder.mkdir()
        return folder

    def build(self, route=None):
        folder = self.new_folder()
        self.backend.build(route or {}, folder)
        return folder

    def open(self, route=None):
        return self.backend.open(self.build(route))

    def assert_matches_onnxruntime(self, runner, tolerance=1e-6):
        """Times between the samples, so that a stale graph or buffer shows."""
        import onnxruntime

        session = onnxruntime.InferenceSession(
            self.backend.case.model, providers=["CPUExecutionProvider"]
        )
        names = [output.name for output in session.get_outputs()]
        for sample in [*self.samples, *self.samples[::-1]]:
            outputs = runner.infer(sample)
            for name, expected in zip(names, session.run(names, sample), strict=True):
                np.testing.assert_allclose(outputs[name], expected, atol=tolerance, strict=True)
            runner.time(2, cold=False)


@dataclass
class Scene:
    model: object
    samples: list = field(default_factory=list)
    config: dict = field(default_factory=dict)

    def study(self, folder, **config):
        return Study(folder, self.model(), self.samples, **self.config | config)


def identity(dtype):
    """The model, and a sample for it."""
    array = np.array(IO_TYPES[dtype], dtype_named(dtype))
    element = helper.np_dtype_to_tensor_dtype(array.dtype)
    ports = [[(name, element, list(array.shape))] for name in "xy"]
    node = helper.make_node("Identity", ["x"], ["y"])
    return models.make([node], *ports, opset=23), {"x": array}


def _scalar():
    node = helper.make_node("Neg", ["x"], ["y"])
    return models.make([node], [("x", FLOAT, [])], [("y", FLOAT, [])])


def _past():
    """Appends to a sequence that may be empty, as the first step of a decoder does."""
    nodes = [
        helper.make_node("Concat", ["past", "new"], ["y"], axis=0),
        helper.make_node("Neg", ["past"], ["z"]),
    ]
    inputs = [("past", FLOAT, ["n"]), ("new", FLOAT, [2])]
    return models.make(nodes, inputs, [("y", FLOAT, ["m"]), ("z", FLOAT, ["n"])])


def _expand():
    """`shape` is a shape tensor, and comes out again."""
    nodes = [
        helper.make_node("Expand", ["x", "shape"], ["y"]),
        helper.make_node("Identity", ["shape"], ["same"]),
    ]
    outputs = [("y", FLOAT, ["a", "b"]), ("same", INT64, [2])]
    return models.make(nodes, [("x", FLOAT, [1]), ("shape", INT64, [2])], outputs)


def counted():
    """A shape inside depends on the data, though that of the output does not."""
    nodes = [
        helper.make_node("NonZero", ["x"], ["found"]),
        helper.make_node("Cast", ["found"], ["places"], to=TensorProto.FLOAT),
        helper.make_node("ReduceSum", ["places"], ["y"]),
    ]
    return models.make(nodes, [("x", FLOAT, [16])], [("y", FLOAT, [1, 1])])


def _floats(*values):
    return np.array(values, np.float32)


SCENES = {
    "static": Scene(models.cnn),
    "dynamic": Scene(
        models.mlp, config={"shapes": {"x": {"min": "1x32", "opt": "4x32", "max": "9x32"}}}
    ),
    "external weights": Scene(models.mlp, config={"shapes": {"x": "2x32"}, "external": True}),
    "indices": Scene(models.embedding, config={"shapes": {"ids": "2x5"}}),
    "scalar": Scene(_scalar),
    "empty": Scene(
        _past, [{"past": _floats(*range(n)), "new": _floats(8, 9)} for n in (2, 0, 300)]
    ),
    "shape tensor": Scene(
        _expand, [{"x": _floats(7), "shape": shape} for shape in ([2, 3], [40, 1], [1, 50])]
    ),
    "data-dependent": Scene(
        models.nonzero, [{"x": _floats(*[1] * n, *[-1] * (16 - n))} for n in (3, 0, 16)]
    ),
    "data-dependent inside": Scene(counted),
}


def with_defaults(folder, config=None, **given):
    """`heat` and `axis` have stored values, and its samples have both."""
    nodes = [
        helper.make_node("Div", ["x", "heat"], ["scaled"]),
        helper.make_node("ReduceSum", ["scaled", "axis"], ["y"]),
    ]
    stored = {"heat": np.float32([2]), "axis": np.array([0])}
    inputs = [("x", FLOAT, [4]), ("heat", FLOAT, ["n"]), ("axis", INT64, [1]), ("idle", FLOAT, [1])]
    study = Study(folder, models.make(nodes, inputs, [("y", FLOAT, [1])], stored), **config or {})
    for path in (study.backend.case.timed, *study.backend.case.samples):
        tensors.save(Path(path), tensors.load(Path(path)) | stored | given)
    return study
