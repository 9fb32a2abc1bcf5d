"""Looks at tensors inside a model, on its samples."""

from collections.abc import Callable, Collection, Iterable, Iterator

import numpy as np
from onnx import TensorProto, helper

from routetune.model.parts.extract import extract
from routetune.model.parts.flow import Flow
from routetune.model.parts.join import all_names, fresh
from routetune.model.parts.running import Cpu
from routetune.model.parts.weights import default_values
from routetune.model.tensors import Tensors


class Prober:
    """`samples` gives the model's inputs anew at each call."""

    def __init__(self, flow: Flow, cpu: Cpu, samples: Callable[[], Iterable[Tensors]]) -> None:
        self._flow, self._cpu, self._samples = flow, cpu, samples

    def values(self, names: Collection[str]) -> Iterator[Tensors]:
        """For one sample at a time."""
        flow = self._flow
        probe = extract(flow, flow.working, also=[name for name in names if name in flow.maker])
        run, defaults = self._cpu.open(probe), default_values(flow.model)
        for sample in self._samples():
            values = defaults | sample
            values |= run(values)
            yield {name: values[name] for name in names}

    def peaks(self, names: Collection[str]) -> dict[str, float]:
        """The largest finite peak of each float tensor. The graph reduces them, to save memory."""
        probe = extract(self._flow, self._flow.working)
        graph, taken = probe.graph, all_names(probe.graph)
        outputs = {name: fresh(f"{name}/peak", taken) for name in names}
        for name, output in outputs.items():
            graph.node.append(helper.make_node("Abs", [name], [f"{output}/Abs"]))
            graph.node.append(helper.make_node("ReduceMax", [f"{output}/Abs"], [output]))
            graph.output.append(helper.make_tensor_value_info(output, TensorProto.FLOAT, None))
        run, defaults = self._cpu.open(probe), default_values(self._flow.model)
        found = dict.fromkeys(names, 0.0)
        for sample in self._samples():
            values = run(defaults | sample)
            for name, output in outputs.items():
                peak = values[output]
                found[name] = float(peak[np.isfinite(peak)].max(initial=found[name]))
        return found
