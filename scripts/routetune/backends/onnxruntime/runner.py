"""Runs and times an optimized model on the CPU."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from routetune.backends.in_process.cpu import CpuRunner
from routetune.backends.onnxruntime.load import load_measured
from routetune.errors import RouteError
from routetune.model.structure import structure_digest
from routetune.model.tensors import Tensors
from routetune.model.unoptimized import run_session


class SessionRunner(CpuRunner):
    def __init__(
        self, folder: Path, scratch: Path, load: Callable[[Path], Any] = load_measured
    ) -> None:
        self._folder, self._scratch = folder, scratch
        self._inputs: Tensors = {}
        try:
            self._session = load(folder.absolute())
        except Exception as error:  # ONNX Runtime's error classes share no base
            raise RouteError(f"The engine does not load: {error}") from error

    def __exit__(self, *_: object) -> None:
        del self._session

    def infer(self, inputs: Tensors) -> Tensors:
        self._inputs = inputs
        try:
            return run_session(self._session, inputs)
        except Exception as error:
            raise RouteError(f"The engine does not run: {error}") from error

    def launch(self) -> object:
        return self._session.run(None, self._inputs)

    def fingerprint(self) -> str:
        options = (self._folder / "options.json").read_text()
        return structure_digest(self._folder / "model.onnx", self._scratch) + options
