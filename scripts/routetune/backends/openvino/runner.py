"""Runs and times a compiled model."""

from pathlib import Path

from routetune.backends.in_process.cpu import CpuRunner
from routetune.backends.openvino.load import load
from routetune.errors import RouteError
from routetune.model.case import Case
from routetune.model.tensors import Tensors


class RequestRunner(CpuRunner):
    def __init__(self, folder: Path, case: Case) -> None:
        try:
            self._compiled = load(folder)
        except RuntimeError as error:
            raise RouteError(f"The engine does not load: {reason(error)}") from error
        self._takes = {name for port in self._compiled.inputs for name in port.get_names()}
        self._outputs, self._inputs = list(case.outputs), Tensors()

    def __exit__(self, *_: object) -> None:
        del self._compiled

    def infer(self, inputs: Tensors) -> Tensors:
        self._inputs = {name: array for name, array in inputs.items() if name in self._takes}
        try:
            outputs = self._compiled(self._inputs)
            return {name: outputs[name] for name in self._outputs}
        except RuntimeError as error:
            raise RouteError(f"The engine does not run: {reason(error)}") from error

    def launch(self) -> object:
        return self._compiled(self._inputs)


def reason(error: Exception) -> str:
    """Its text, without the lines that only name a place in OpenVINO's source."""
    lines = (line.strip() for line in str(error).splitlines())
    return " ".join(line for line in lines if line and not line.startswith("Exception from "))
