"""Runs models that are held in memory on the CPU, as they are written."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import onnx
import onnxruntime as ort

from routetune.errors import RouteError
from routetune.model.graph import default_values
from routetune.model.parts.cuts import cut
from routetune.model.parts.extract import extract_parts
from routetune.model.parts.flow import Flow
from routetune.model.parts.weights import save
from routetune.model.tensors import Tensors
from routetune.model.unoptimized import run_session

Function = Callable[[Tensors], Tensors]  # it may be given more than it takes


class Cpu:
    """`folder` takes temporary files, which may be as large as the model."""

    def __init__(self, folder: Path, plugins: Iterable[str] = (), threads: int = 1) -> None:
        self.folder, self._plugins, self._threads = folder, list(plugins), threads

    def options(self, level: Any = ort.GraphOptimizationLevel.ORT_DISABLE_ALL) -> Any:
        options = ort.SessionOptions()
        options.graph_optimization_level = level
        options.intra_op_num_threads, options.log_severity_level = self._threads, 4
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.enable_cpu_mem_arena = False  # an output that is kept would hold on to all of it
        for plugin in self._plugins:
            options.register_custom_ops_library(plugin)
        return options

    def run(self, model: onnx.ModelProto, samples: Iterable[Tensors]) -> Iterator[Tensors]:
        return map(self.open(model), samples)

    def open(self, model: onnx.ModelProto) -> Function:
        copy = onnx.ModelProto()
        copy.CopyFrom(model)
        with TemporaryDirectory(dir=self.folder) as folder:
            save(copy, path := Path(folder) / "model.onnx", outside=True)
            del copy
            return self.open_file(path)

    def open_file(self, path: Path) -> Function:
        session = _attempt(
            lambda: ort.InferenceSession(path, self.options(), ["CPUExecutionProvider"])
        )
        names = [port.name for port in session.get_inputs()]
        optional = [port.name for port in session.get_overridable_initializers()]

        def run(given: Tensors) -> Tensors:
            taken = [*names, *(name for name in optional if name in given)]
            return run_session(session, {name: given[name] for name in taken})

        return lambda given: _attempt(lambda: run(given))


class Chain:
    """A model's parts, run one after another."""

    def __init__(self, flow: Flow, cpu: Cpu) -> None:
        self.cuts = cut(flow)
        self.parts = extract_parts(flow, [part.nodes for part in self.cuts])
        self._outputs, self._cpu = flow.outputs, cpu
        self._defaults = default_values(flow.model)
        self._opened: dict[int, Function] = {}

    def walk(self, samples: Sequence[Tensors]) -> Iterator[tuple[list[Tensors], list[Tensors]]]:
        """For each part, all that is still needed before it runs, and what it makes."""
        values = [self._defaults | sample for sample in samples]
        for number, part in enumerate(self.parts):
            fit(part.graph.input, values)
            run = self._opened.pop(number) if number in self._opened else self._cpu.open(part)
            made = list(map(run, values))
            fit(part.graph.output, made)
            yield values, made
            values = self._carried(number, values, made)

    def finish(self, number: int, values: list[Tensors], made: list[Tensors]) -> list[Tensors]:
        """The model's outputs, had a part made this of the values that `walk` gave for it."""
        values = self._carried(number, values, made)
        for later in range(number + 1, len(self.parts)):
            if later not in self._opened:
                for port in self.parts[later].graph.input:
                    port.type.tensor_type.ClearField("shape")
                self._opened[later] = self._cpu.open(self.parts[later])
            values = self._carried(later, values, list(map(self._opened[later], values)))
        return values

    def _carried(self, number: int, values: list[Tensors], made: list[Tensors]) -> list[Tensors]:
        later = (value.name for part in self.parts[number + 1 :] for value in part.graph.input)
        wanted = {*later, *self._outputs}
        return [
            {name: array for name, array in (old | new).items() if name in wanted}
            for old, new in zip(values, made, strict=True)
        ]


def fit(ports: Iterable[onnx.ValueInfoProto], samples: Sequence[Tensors]) -> None:
    """Gives each port its rank, and drops any size that an exporter stated and is not so."""
    for port in ports:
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


def _attempt(action: Callable[[], Any]) -> Any:
    try:
        return action()
    except Exception as error:  # its error classes share no base
        raise RouteError(f"ONNX Runtime cannot run it: {error}") from error
