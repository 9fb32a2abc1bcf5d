"""The onnxruntime back end, driven as a worker drives it, from a config as a user writes it."""

from contextlib import nullcontext
from importlib import import_module
from pathlib import Path
from tempfile import mkdtemp

from routetune.backends.base import TrialSpec
from routetune.backends.onnxruntime.backend import OnnxRuntime
from routetune.config import Settings
from routetune.measure.tolerance import Tolerance
from routetune.validation import checked
from tests import models
from tests.doubles.swap import doubles

_NO_TIMING = {"median_ms": 1.0}


class Engines:
    """`model` is a model or its name. Routes are built and checked, and not timed."""

    def __init__(self, folder, model, kind=OnnxRuntime, **config):
        self.folder = Path(mkdtemp(dir=folder))
        name = model if isinstance(model, str | Path) else models.save(model, folder / "m.onnx")
        self.settings = Settings.of(checked({"model": str(name)} | config))
        on_cpu = issubclass(kind, OnnxRuntime)
        with nullcontext() if on_cpu else doubles():  # a GPU says which kinds it has
            kind = kind if on_cpu else getattr(import_module(kind.__module__), kind.__name__)
            self.workload = kind(self.settings, self.folder).prepare()
            self.backend = kind(self.settings, self.folder, self.workload)
            self.setup = self.backend.set_up(self.folder)
        self.notes = " ".join(self.setup.notes)
        self._default = None

    def accuracy(self, route=None):
        engine = Path(mkdtemp(dir=self.folder))
        order = TrialSpec(route or {}, "", engine, route and self._default, lambda _: _NO_TIMING)
        self._default = self._default if route else engine
        return self.backend.trial(order, self.folder).accuracy

    def breaches(self, *routes):
        """Why the default route and then each of these is inaccurate, or None where it is not."""
        limit = self.settings.accuracy
        tolerance = Tolerance(limit.metric, limit.threshold, self.setup.floors, self.setup.ceilings)
        results = [self.accuracy(route) for route in (None, *routes)]
        return [tolerance.breach(result, results[0]) for result in results]
