"""Runs models that are held in memory on the CPU, as they are written."""

from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import onnx

from routetune.model.graph import is_tensor
from routetune.model.parts.cuts import cut
from routetune.model.parts.extract import extract_parts
from routetune.model.parts.flow import Flow
from routetune.model.parts.weights import default_values, save
from routetune.model.tensors import Infer, Tensors
from routetune.model.unoptimized import open_model, session_options


class Cpu:
    """`folder` takes temporary files, which may be as large as the model."""

    def __init__(self, folder: Path, plugins: Iterable[str] = (), threads: int = 1) -> None:
        self.folder, self._plugins, self._threads = folder, list(plugins), threads

    def options(self) -> Any:
        return session_options(self._plugins, self._threads)

    def open(self, model: onnx.ModelProto) -> Infer:
        with TemporaryDirectory(dir=self.folder) as folder:
            save(deepcopy(model), path := Path(folder) / "model.onnx", outside=True)
            return self.open_file(path)

    def open_file(self, path: Path) -> Infer:
        return open_model(path, self.options(), "ONNX Runtime cannot run it: ")


class Chain:
    """A model's parts, run one after another."""

    def __init__(self, flow: Flow, cpu: Cpu) -> None:
        self.cuts = cut(flow)
        self.parts = extract_parts(flow, [part.nodes for part in self.cuts])
        self._cpu = cpu
        self._defaults = default_values(flow.model)
        self._opened: dict[int, Infer] = {}
        self._last_read = {v.name: n for n, part in enumerate(self.parts) for v in part.graph.input}
        self._last_read |= dict.fromkeys(flow.outputs, len(self.parts))

    def walk(self, samples: Sequence[Tensors]) -> Iterator[tuple[list[Tensors], list[Tensors]]]:
        """For each part, the tensors that are live before it runs, and its outputs."""
        values = [self._defaults | sample for sample in samples]
        for number, part in enumerate(self.parts):
            fit(part.graph.input, values)
            run = self._opened.pop(number) if number in self._opened else self._cpu.open(part)
            made = list(map(run, values))
            fit(part.graph.output, made)
            yield values, made
            values = self._carried(number, values, made)

    def finish(self, number: int, values: list[Tensors], made: list[Tensors]) -> list[Tensors]:
        """The model's outputs if a part, given the `values` of `walk`, had produced `made`."""
        values = self._carried(number, values, made)
        for later in range(number + 1, len(self.parts)):
            if later not in self._opened:
                for port in self.parts[later].graph.input:
                    port.type.tensor_type.ClearField("shape")
                self._opened[later] = self._cpu.open(self.parts[later])
            values = self._carried(later, values, list(map(self._opened[later], values)))
        return values

    def _carried(self, number: int, values: list[Tensors], made: list[Tensors]) -> list[Tensors]:
        return [
            {
                name: array
                for name, array in (old | new).items()
                if self._last_read.get(name, 0) > number
            }
            for old, new in zip(values, made, strict=True)
        ]


def fit(ports: Iterable[onnx.ValueInfoProto], samples: Sequence[Tensors]) -> None:
    """Gives each port its rank, and drops any size that an exporter stated and is not so."""
    for port in (port for port in ports if is_tensor(port.type)):
        shapes, tensor = {sample[port.name].shape for sample in samples}, port.type.tensor_type
        if len(ranks := set(map(len, shapes))) > 1:
            tensor.ClearField("shape")
            continue
        if not tensor.HasField("shape") or len(tensor.shape.dim) not in ranks:
            blank = [onnx.TensorShapeProto.Dimension()] * ranks.pop()
            tensor.shape.CopyFrom(onnx.TensorShapeProto(dim=blank))
        for dim, sizes in zip(tensor.shape.dim, zip(*shapes, strict=True), strict=True):
            if dim.HasField("dim_value") and {dim.dim_value} != set(sizes):
                dim.Clear()
