"""Engines that are built in this process and exported, and their configs as Triton reads them."""

import runpy
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from google.protobuf import text_format
from onnx import TensorProto, helper

from routetune.backends.triton import Delivered
from routetune.cli.export import write_model
from routetune.study.store import files_in
from tests import models
from tests.backends.tensorrt.studies import Study

BATCHES = {"x": {"min": "1x32", "opt": "4x32", "max": "8x32"}}
ODD = 'é "a"\\ }\n#:0'


@cache
def schema():
    """Loaded by its path, since importing the package around it needs grpcio."""
    package = Path(find_spec("tritonclient").origin).parent
    return runpy.run_path(str(package / "grpc/model_config_pb2.py"))


def config_in(folder):
    return text_format.Parse((folder / "config.pbtxt").read_text(), schema()["ModelConfig"]())


def tensors(ports):
    return {p.name: (schema()["DataType"].Name(p.data_type), list(p.dims)) for p in ports}


def parameters(config):
    return {key: value.string_value for key, value in config.parameters.items()}


class Export:
    def __init__(self, folder, model, route=None, timing=None, name="m", **config):
        (work := folder / f"work-{name}").mkdir()
        self.study = Study(work, model, **{"backend": "onnxruntime", "threads": 1} | config)
        self.engine = self.study.new_folder()
        settings = {k: v for k, v in (route or {}).items() if k != "-precision"}
        self.study.backend.variant(route or {}).build(settings, self.engine)
        self.folder = folder / "repository" / name
        files = list(files_in(self.engine))
        self.delivered = Delivered(self.engine, files, timing or {}, self.folder / "1")

    def write(self, via="auto"):
        write_model(self.folder, self.study.backend.for_triton(self.delivered), via)
        return config_in(self.folder)

    def files(self):
        return sorted(files_in(self.folder / "1"))


def one_node(operator, dims=("n", 32), **attributes):
    node = helper.make_node(operator, ["x"], ["y"], **attributes)
    return models.make([node], [("x", models.FLOAT, dims)], [("y", models.FLOAT, dims)])


def row_maxima():
    """Each row's output is a scalar, under a name that needs escaping."""
    node = helper.make_node("ReduceMax", ["x"], [ODD], axes=[1], keepdims=0)
    return models.make([node], [("x", models.FLOAT, ["n", 32])], [(ODD, models.FLOAT, ["n"])])


def scaled():
    """A scalar input and output, and an optional input."""
    nodes = [
        helper.make_node("Mul", ["x", "by"], ["m"]),
        helper.make_node("Add", ["m", "shift"], ["y"]),
        helper.make_node("Neg", ["by"], ["less"]),
    ]
    inputs = [
        ("x", models.FLOAT, ["n", 32]),
        ("by", models.FLOAT, []),
        ("shift", models.FLOAT, [1]),
    ]
    outputs = [("y", models.FLOAT, ["n", 32]), ("less", models.FLOAT, [])]
    return models.make(nodes, inputs, outputs, {"shift": np.array([5], np.float32)})


def text():
    port = (TensorProto.STRING, [2])
    return models.make([helper.make_node("Identity", ["x"], ["y"])], [("x", *port)], [("y", *port)])
