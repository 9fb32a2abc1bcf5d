"""Sensitivity analysis: what each kind of precision costs and saves at each operator.

It needs no build. One part at a time, the operators are converted side by side and fed their float
inputs, which gives each one's error. Each error is injected into the float part alone, to see how
much reaches the part's outputs. All of them are then run through the later parts together, to see
how much reaches the model's outputs.

The CPU has few 16-bit kernels. So for those kinds the part runs in float32, and every tensor that
the conversion would narrow is rounded.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress

import numpy as np
import onnx
from onnx import helper

from routetune.errors import RouteError
from routetune.measure.comparison import Expected, compare_all
from routetune.measure.settings import POOLED, Accuracy
from routetune.measure.tolerance import distance
from routetune.model.padding import visible
from routetune.model.parts.extract import port
from routetune.model.parts.flow import Flow, made_by
from routetune.model.parts.running import Chain, Cpu
from routetune.model.precision.assignment import Assignment
from routetune.model.precision.lowering import Lowering, calibration_share, recent_enough
from routetune.model.precision.ranges import masked, masks_of
from routetune.model.precision.target import Target
from routetune.model.tensors import Array, Tensors, dtype_named
from routetune.space.precision import FLOAT16_KINDS, KINDS, Layout, Operator, Sensitivities

# The share of an operator's time that a kind is expected to save. Builds have the last word.
_SAVED = {"float16": 0.5, "bfloat16": 0.5, "int8": 0.7, "float8_e4m3fn": 0.7, "int4": 0.8}
_PASS = 12  # multiplications that take as long as reading and writing one element
# Parts whose errors are run through the rest of the model. For those between, it is interpolated.
_FOLLOWED = 26
_ERROR, _EXACT = "/error", "/exact"
_LARGEST_ERROR = 1e6  # stands for an error that is not finite


def analyze(
    flow: Flow,
    layout: Layout,
    target: Target,
    cpu: Cpu,
    samples: list[Tensors],
    meter: "Meter",
    progress: Callable[[int, int], None] = lambda _done, _parts: None,
) -> Sensitivities:
    chain = Chain(flow, cpu)
    found: Sensitivities = {}
    exact_ends: list[Tensors] = []
    lowering = Lowering(target, cpu, lambda: samples)
    narrowed = {k: _narrowed(flow, lowering, k) for k in FLOAT16_KINDS if k in layout.kinds}
    tunable = [number for number, part in enumerate(layout.parts) if part.operators]
    followed = {*tunable[:: math.ceil(len(tunable) / _FOLLOWED) or 1], *tunable[-1:]}
    log_gains: dict[int, float] = {}
    for number, (values, _) in enumerate(chain.walk(samples)):
        if operators := layout.parts[number].operators:
            part = _Part(chain.parts[number], operators, cpu, values)
            rows, spoilt = part.measure(target, meter, narrowed)
            found |= rows
            progress(number + 1, len(layout.parts))
        if number in followed:
            exact = part.outputs({})
            exact_ends = exact_ends or _outputs(flow, chain.finish(number, values, exact))
            far = meter.at_outputs(chain.finish(number, values, spoilt), exact_ends)
            near = meter.within(spoilt, exact)
            # A `far` of 0, as when no label flips, says nothing of how much error gets through.
            log_gains[number] = math.log(far / near) if far and 0 < near < _LARGEST_ERROR else 0
    gains = np.exp(np.interp(tunable, [*log_gains], [*log_gains.values()])) if tunable else ()
    for number, gain in zip(tunable, gains, strict=True):
        for one in layout.parts[number].operators:
            for row in found[one.knob].values():
                row["harm"] *= float(gain)
    return found


def _narrowed(flow: Flow, lowering: Lowering, kind: str) -> set[str]:
    nodes = set(flow.trunk) - lowering.wide_nodes(flow, kind)
    names = {name for at in nodes for name in made_by(flow.nodes[at])}
    floats = {name for name in names if flow.element_type(name) == onnx.TensorProto.FLOAT}
    return floats - masked(flow, masks_of(flow))


def _outputs(flow: Flow, samples: list[Tensors]) -> list[Tensors]:
    return [{name: values[name] for name in flow.outputs} for values in samples]


class _Part:
    def __init__(
        self, model: onnx.ModelProto, operators: list[Operator], cpu: Cpu, values: list[Tensors]
    ) -> None:
        self._flow, self._operators, self._cpu = Flow(model), operators, cpu
        self._nodes = {one.tensor: self._flow.maker[one.tensor] for one in operators}
        self._probe = cpu.open(self._with_errors())
        self._values = values
        nothing = {name + _ERROR: np.zeros((), np.float32) for name in self._nodes}
        self._quiet = [sample | nothing for sample in values]
        self._seen = [sample | self._probe(sample) for sample in self._quiet]

    def outputs(self, errors: dict[str, list[Array]]) -> list[Tensors]:
        made = (
            self._probe(sample | {name + _ERROR: error[at] for name, error in errors.items()})
            for at, sample in enumerate(self._quiet)
        )
        return [{name: values[name] for name in self._flow.outputs} for values in made]

    def measure(
        self, target: Target, meter: "Meter", narrowed: Mapping[str, set[str]]
    ) -> tuple[Sensitivities, list[Tensors]]:
        """The estimates at the part's own outputs, and those outputs with a typical error."""
        rows: Sensitivities = {one.knob: {} for one in self._operators}
        exact, typical = self.outputs({}), dict[str, list[Array]]()
        quantized = (kind for kind in target.kinds if KINDS[kind].quantized)
        for kind in sorted(quantized, key=lambda kind: kind != "int8"):
            with suppress(RouteError):  # a kind that cannot be tried is no candidate
                for one, errors in self._errors(kind, target):
                    typical.setdefault(one.tensor, errors)
                    done = meter.within(self.outputs({one.tensor: errors}), exact)
                    rows[one.knob][kind] = {"harm": done, "saving": self._saving(one, kind)}
        rounded = exact
        for kind, names in narrowed.items():
            rounded = list(map(self._cpu.open(self._rounded(names, kind)), self._values))
            done = meter.within(rounded, exact)
            operators = [one for one in self._operators if kind in one.kinds]
            for one in operators:
                rows[one.knob][kind] = {
                    "harm": done / len(operators),
                    "saving": self._saving(one, kind),
                }
        return rows, self.outputs(typical) if typical else rounded

    def _errors(self, kind: str, target: Target) -> Iterator[tuple[Operator, list[Array]]]:
        operators = [one for one in self._operators if kind in {*one.kinds} - {*one.slowed}]
        if operators:
            lowering = Lowering(target, self._cpu, lambda: calibration_share(self._seen))
            wanted = Assignment(quantized={one.tensor + _EXACT: kind for one in operators})
            apart = lowering.apply(self._side_by_side(operators), wanted)
            made = list(map(self._cpu.open(apart), self._seen))
            for one in operators:
                pairs = zip(made, self._seen, strict=True)
                yield one, [new[one.tensor + _EXACT] - seen[one.tensor] for new, seen in pairs]

    def _saving(self, one: Operator, name: str) -> float:
        kind, seen = KINDS[name], self._seen[0]
        at = self._nodes[one.tensor]
        read, written = seen[self._flow.operands(at)[0]], seen[one.tensor]
        channels = (read if one.type in ("ConvTranspose", "LSTM") else written).shape or (1,)
        axis = 1 if "Conv" in one.type else -2 if at in self._flow.weights_first else -1
        positions = math.prod(channels) / max(channels[axis], 1)
        passes = kind.smooth * read.size + kind.rows * (3 * read.size + written.size)
        return float(_SAVED[kind.dtype] * positions * one.weights - _PASS * passes)

    def _with_errors(self) -> onnx.ModelProto:
        """The part, with an input that is added to each operator's result."""
        model = self._flow.in_order()
        graph, flow = model.graph, self._flow
        reads = (name for at in self._nodes.values() for name in flow.reads[at])
        shown = {*(n for n in reads if n in flow.maker and n not in flow.constants), *self._nodes}
        graph.output.extend(port(flow, name) for name in sorted(shown - set(flow.outputs)))
        for name, at in self._nodes.items():
            outputs = graph.node[at].output
            outputs[list(outputs).index(name)] = name + _EXACT
            graph.node.append(helper.make_node("Add", [name + _EXACT, name + _ERROR], [name]))
            graph.input.append(helper.make_tensor_value_info(name + _ERROR, 1, None))
        return model

    def _rounded(self, names: set[str], kind: str) -> onnx.ModelProto:
        model = recent_enough(self._flow.in_order(), 13)  # from which on Cast has BF16
        narrow = helper.np_dtype_to_tensor_dtype(dtype_named(KINDS[kind].dtype))
        for node in list(model.graph.node):
            for at, name in (pair for pair in enumerate(node.output) if pair[1] in names):
                node.output[at] = name + _EXACT
                down = helper.make_node("Cast", [name + _EXACT], [name + _ERROR], to=narrow)
                up = helper.make_node("Cast", [name + _ERROR], [name], to=onnx.TensorProto.FLOAT)
                model.graph.node.extend([down, up])
        return Flow(model).in_order()

    def _side_by_side(self, operators: Sequence[Operator]) -> onnx.ModelProto:
        """Each operator reads the float part's tensors, and none reads another's result."""
        model, flow = self._flow.in_order(), self._flow
        graph, places = model.graph, {self._nodes[one.tensor] for one in operators}
        reads = {name for at in places for name in flow.reads[at]} - flow.constants
        del graph.input[:], graph.output[:], graph.value_info[:]
        graph.input.extend(port(flow, name) for name in sorted(reads))
        for at in reversed(flow.working):
            if at in places:
                graph.output.append(port(flow, made_by(graph.node[at])[0]))
                graph.node[at].output[:] = [n and n + _EXACT for n in graph.node[at].output]
                graph.output[-1].name += _EXACT
            else:
                del graph.node[at]
        return Flow(model).in_order()


class Meter:
    """Measures errors so that independent ones roughly add up. There is an output per sample."""

    def __init__(
        self, accuracy: Accuracy, samples: Sequence[Tensors], padded: Mapping[str, Sequence[str]]
    ) -> None:
        self._accuracy, self._samples, self._padded = accuracy, samples, padded

    def at_outputs(self, found: Sequence[Tensors], exact: Sequence[Tensors]) -> float:
        """The error by the engine's own accuracy check. KL divergence stands in for `top1`, since
        few predictions change on a few samples."""
        expected = [
            Expected(outputs, visible=visible(self._padded, inputs, outputs))
            for inputs, outputs in zip(self._samples, exact, strict=True)
        ]
        record = compare_all(list(zip(found, expected, strict=True)), self._accuracy)
        if record["fault"]:
            return _LARGEST_ERROR
        pooled = self._accuracy.metric in POOLED
        errors = (
            losses["kl"] if pooled and "kl" in losses else distance(record, name) ** 2
            for name, losses in record["losses"].items()
        )
        return float(min(max(errors, default=0.0), _LARGEST_ERROR))

    def within(self, found: Sequence[Tensors], exact: Sequence[Tensors]) -> float:
        """The squared relative error of the worst tensor, midway between the mean and the worst
        sample. It is cheap, since it is taken for every operator in every kind."""
        errors = []
        for inputs, ours, theirs in zip(self._samples, found, exact, strict=True):
            # Between layers, a tensor that starts as the mask does has the same padding.
            masks = [[mask, "1"] for mask, _ in self._padded.values()]
            shown = visible(dict.fromkeys(theirs, masks[0]) if masks else {}, inputs, theirs)
            each = (_squared(ours[name], array, shown.get(name)) for name, array in theirs.items())
            errors.append(max(each, default=0.0))
        return (sum(errors) / len(errors) + max(errors)) / 2


def _squared(actual: Array, exact: Array, shown: Array | None) -> float:
    if exact.dtype.kind == "U" or actual.shape != exact.shape:
        return float(not np.array_equal(actual, exact))
    counted = np.isfinite(theirs := exact.astype(np.float64)) & (True if shown is None else shown)
    with np.errstate(all="ignore"):
        ours, theirs = actual[counted], theirs[counted]
        error = np.sum((ours - theirs) ** 2) / (np.sum(theirs**2) or 1)
    return float(error) if error < _LARGEST_ERROR else _LARGEST_ERROR
