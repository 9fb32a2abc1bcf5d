"""Gives an engine the model's optional inputs, which a parser would take for constants."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from routetune.errors import ConfigError
from routetune.model import tensors
from routetune.model.case import Case
from routetune.model.graph import inputs_of, outputs_of
from routetune.model.parts.flow import require
from routetune.model.parts.weights import default_values, read, save


class Inputs:
    """`parses` says whether the parser takes a file. It needs some operands to be constant."""

    def __init__(
        self, case: Case, scratch: Path, runtime: str, parses: Callable[[Path], bool]
    ) -> None:
        self._case, self._scratch, self._runtime, self._parses = case, scratch, runtime, parses
        self._model = read(Path(case.model))
        stored = default_values(self._model)
        taken = self._most(list(stored), [])
        self.defaults = {name: stored[name] for name in taken}
        self._check_unchanged({name: stored[name] for name in stored if name not in taken})
        self.names = {*(port.name for port in inputs_of(self._model)), *taken}
        self.outputs = {port.name for port in outputs_of(self._model)}

    def model_in(self, folder: Path) -> Path:
        """The file to build from, which is written there if it is not the case's own."""
        return self._write(list(self.defaults), folder) if self.defaults else Path(self._case.model)

    def _write(self, required: Sequence[str], folder: Path) -> Path:
        require(model := deepcopy(self._model), required)
        return save(model, folder / "model.onnx")[0]

    def _most(self, names: list[str], taken: list[str]) -> list[str]:
        """`taken`, and as many of `names` as the parser takes with them."""
        if not names:
            return taken
        with TemporaryDirectory(dir=self._scratch) as folder:
            if self._parses(self._write([*taken, *names], Path(folder))):
                return [*taken, *names]
        half = len(names) // 2
        if not half or not self._parses(Path(self._case.model)):
            return taken
        return self._most(names[half:], self._most(names[:half], taken))

    def _check_unchanged(self, constants: tensors.Tensors) -> None:
        if not constants or not self._parses(Path(self._case.model)):
            return  # the build says what the parser has against the model
        names = ", ".join(constants)
        print(f"{self._runtime} needs {names} to be constant, so the engine lacks that input.")
        for path in (self._case.timed, *self._case.samples):
            sample = tensors.load(Path(path))
            for name, value in constants.items():
                if not np.array_equal(sample.get(name, value), value):
                    raise ConfigError(
                        f"{self._runtime} needs the input '{name}' to be constant, but a sample "
                        "gives it another value than the model stores. Leave it out of the samples."
                    )
