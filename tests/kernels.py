"""Kernel studies for the tests: the shipped examples at a small size, and sources of their own."""

import json
import shutil
from pathlib import Path

import yaml

from routetune.backends import BACKENDS, backend_class
from routetune.backends.base import TrialSpec
from routetune.config import Settings
from routetune.validation import checked
from tests.project import ROOT

QUICK = {"warmup_seconds": 0.001, "min_samples": 2, "max_seconds": 0.002}
X = {"name": "x", "type": "float32", "shape": ["n"], "output": True}
N = {"name": "n", "type": "int32", "value": 64}


def use_example(project, backend, output="dst"):
    config = yaml.safe_load((ROOT / f"config/examples/{backend}-transpose.yaml").read_text())
    kernel = config["kernel"]
    kernel["source"] = Path(shutil.copy(ROOT / kernel["source"], project.folder)).name
    kernel["arguments"][0]["name"] = output
    project.config = config | {"shapes": {"src": "24x40"}, "timing": QUICK}
    return project


def over_x(folder, body, parameters="__global float *x, int n", **keys):
    """The description of an OpenCL kernel in which `i` and `size` are its place and local size."""
    source = folder / "a kernel's source.cl"
    source.write_text(
        f"__kernel void work({parameters}) {{\n"
        f"int i = get_global_id(0), size = get_local_size(0);\n{body}\n}}"
    )
    usual = {"entry": "work", "arguments": [X, N], "global_size": ["n"], "local_size": [16]}
    return {"source": str(source)} | usual | keys


def table(project):
    (row,) = json.loads((project.folder / project.study["engine"]).read_text())["launches"]
    return row


class Study:
    """A back end in this process."""

    def __init__(self, folder, kernel, backend="opencl", **config):
        config = checked({"backend": backend, "kernel": kernel, "timing": QUICK} | config)
        settings = Settings.of(BACKENDS[backend].with_defaults(config))
        kind = backend_class(backend)
        self.folder, self.default = folder, None
        self.workload = kind(settings, folder).prepare()
        self.backend = kind(settings, folder, self.workload)

    def set_up(self):
        return self.backend.set_up(self.folder / "kept")

    def trial(self, **route):
        """The first one is the default's."""
        route = {f"-{name}".replace("__", ":"): str(value) for name, value in route.items()}
        folder = self.folder / f"engine {sorted(route.items())}"
        folder.mkdir()
        order = TrialSpec(route, "", folder, self.default, known_timing=lambda _: None)
        outcome = self.backend.trial(order, self.folder / "kept")
        self.default, self.engine = self.default or folder, folder
        return outcome
