"""Tunes one dense layer in numpy: the layout of its weights, and the rows multiplied at once."""

import hashlib
import platform
import timeit
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean, median
from time import perf_counter
from zipfile import BadZipFile

import numpy as np

from routetune.plugin import (
    Backend,
    ConfigError,
    Identity,
    Knob,
    Outcome,
    RouteError,
    Setup,
    TrialSpec,
    Workload,
    database,
)


class Dense(Backend):
    engine_file = "layer.npz"

    def prepare(self) -> Workload:
        weights, options = self._weights(), self.settings.options
        content = hashlib.sha256(weights.tobytes()).hexdigest()
        return Workload(
            identity={"weights": content, "shape": list(weights.shape), "rows": options["rows"]},
            files=[options["weights"]],
            algorithm="lInf",
            threshold=self.settings.accuracy.threshold or 1e-3,
        )

    def identify(self) -> Identity:
        layout = Knob("-layout", "C", ("C", "F"), "Row-major or column-major weights.")
        environment = {"device": platform.machine(), "numpy": np.__version__}
        return Identity(environment, database("1", [layout]))

    def set_up(self, kept: Path) -> Setup:
        rows = self.settings.options["rows"]
        sizes = tuple(str(size) for size in sorted({1, max(1, rows // 2), rows}))
        return Setup(knobs=[Knob("-block", "1", sizes, "Rows in one product.").entry()])

    def trial(self, spec: TrialSpec, kept: Path) -> Outcome:
        began, weights = perf_counter(), self._weights()
        laid_out = np.array(weights, order=spec.route.get("-layout", "C"))
        block = int(spec.route.get("-block", 1))
        np.savez(spec.folder / self.engine_file, weights=laid_out, block=block)
        build_s = perf_counter() - began
        loss = np.abs(self._load(spec.folder)() - self._inputs(weights) @ weights).max()
        accuracy = {"losses": {"y": {"lInf": float(loss)}}, "fault": None}
        return Outcome(accuracy, self.retime([spec.folder])[0], build_s)

    def retime(self, engines: Sequence[Path]) -> list[dict]:
        samples = (timeit.repeat(self._load(folder), number=1, repeat=20) for folder in engines)
        return [{"mean_ms": 1e3 * fmean(s), "median_ms": 1e3 * median(s)} for s in samples]

    def _load(self, folder: Path) -> Callable[[], np.ndarray]:
        try:
            with np.load(folder / self.engine_file) as layer:
                weights, block = layer["weights"], int(layer["block"])
        except (BadZipFile, ValueError) as error:
            raise RouteError(f"The engine does not load: {error}") from error
        x = self._inputs(weights)
        return lambda: np.vstack([x[at : at + block] @ weights for at in range(0, len(x), block)])

    def _weights(self) -> np.ndarray:
        try:
            return np.load(self.settings.options["weights"])
        except (KeyError, OSError, ValueError) as error:
            raise ConfigError(f"weights must name a .npy file of a matrix: {error}") from error

    def _inputs(self, weights: np.ndarray) -> np.ndarray:
        shape = (self.settings.options["rows"], len(weights))
        return np.random.default_rng(0).standard_normal(shape, np.float32)
