"""Finds the nodes that must stay in float32, because 16 bits cannot hold their values.

A constant may be out of range, and so may the values after it. A tensor may come near the limit on
the samples. A normalization squares its input, which may overflow on other inputs. Only an
attention mask is cut down instead, since its softmax comes out the same.
"""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice

import ml_dtypes
import numpy as np
from onnx import TensorProto, helper

from routetune.errors import RouteError
from routetune.model.parts.flow import HEAVY, Flow, made_by
from routetune.model.parts.weights import array_of
from routetune.model.precision.probing import Prober
from routetune.model.tensors import Array, dtype_named

_ROUNDING = 2.0**-7  # a larger relative error is more than either type's rounding
_HEADROOM = 16  # for what follows a constant that is out of range
_MARGIN = 4  # by which other inputs may take any other tensor beyond its peak on the samples
_PROBED = 8  # samples
_SUMS = ("ReduceMean", "ReduceSum")
_SUMS_OF_SQUARES = ("ReduceL2", "ReduceSumSquare")
MOVES = ("Cast", "Expand", "Flatten", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze")
# A tiny constant here keeps a divisor from 0, which matters on inputs that no sample need show.
_GUARDS = ("Add", "Clip", "Max", "Sub", "Sum", "Where")
_GUARDED = ("Div", "Log", "Mul", "Pow", "Reciprocal", "Sqrt", *MOVES)


def masks_of(flow: Flow) -> set[str]:
    """The attention masks: floats from off the trunk that an Add or Where feeds to a Softmax."""
    trunk, outputs = set(flow.trunk), set(flow.outputs)
    scores: set[int] = set()  # the nodes whose result only a Softmax sees
    for at in reversed(flow.trunk):
        node = flow.nodes[at]
        passes = node.op_type in ("Add", "Max", "Where", *MOVES)
        passes |= node.op_type in ("Div", "Mul") and node.input[1] in flow.constants
        readers = _value_readers(flow, node.output[0])
        ends = all(r in scores or flow.nodes[r].op_type == "Softmax" for r in readers)
        if passes and ends and node.output[0] not in outputs:
            scores.add(at)
    masking = {at for at in scores if flow.nodes[at].op_type in ("Add", "Where")}
    return {
        name
        for at in masking
        for name in flow.reads[at]
        if flow.maker.get(name) not in trunk
        and flow.element_type(name) == TensorProto.FLOAT
        and masking.issuperset(trunk.intersection(_value_readers(flow, name)))
    }


def wide_nodes(flow: Flow, dtype: str, probe: Prober) -> set[int]:
    masks = masks_of(flow)
    nodes = _near_constants(flow, dtype, masks, probe)
    if dtype == "float16":  # BF16 has float32's range
        nodes |= _normalizations(flow) | _overflowing(flow, masks, probe)
    return nodes


def masked(flow: Flow, masks: Collection[str]) -> set[str]:
    """The masks, and the scores that they are in."""
    names = set(masks)
    for at in flow.trunk:
        if flow.nodes[at].op_type != "Softmax" and names.intersection(flow.reads[at]):
            names.update(_floats(flow, made_by(flow.nodes[at])))
    return names


def _overflowing(flow: Flow, masks: Collection[str], probe: Prober) -> set[int]:
    seen = (name for at in flow.trunk for name in (*flow.reads[at], *made_by(flow.nodes[at])))
    names = set(_floats(flow, seen)) - flow.constants - masked(flow, masks)
    with suppress(RouteError):  # the CPU does not run every model
        peaks, most = probe.peaks(sorted(names)), float(np.finfo(np.float16).max) / _MARGIN
        large = [name for name in names if peaks[name] > most]
        makers = {flow.maker[name] for name in large if name in flow.maker}
        return makers.union(*(_value_readers(flow, name) for name in large))
    return set()


def _normalizations(flow: Flow) -> set[int]:
    """From the mean or the square that is summed, up to the node that divides by the result."""
    nodes, statistics = set[int](), set[str]()
    for at in flow.trunk:
        node = flow.nodes[at]
        varying = [name for name in flow.reads[at] if name not in flow.constants]
        squares = node.op_type in ("Pow", "Mul") and varying == [node.input[0]]
        squares &= node.op_type == "Pow" or node.input[0] == node.input[-1]
        summed = (flow.nodes[reader].op_type in _SUMS for reader in flow.readers[node.output[0]])
        if node.op_type in _SUMS_OF_SQUARES or (squares and any(summed)):
            nodes |= {at, *_centring(flow, node.input[0])}
            statistics.update(made_by(node))
        elif statistics.intersection(varying) and node.op_type not in HEAVY:
            nodes.add(at)
            if statistics.issuperset(_floats(flow, varying)):
                statistics.update(_floats(flow, made_by(node)))
    return nodes


def _centring(flow: Flow, name: str) -> list[int]:
    """The mean and its subtraction, if they make the tensor. A builder fuses them with the rest."""
    if (at := flow.maker.get(name)) is not None and flow.nodes[at].op_type == "Sub":
        mean = flow.maker.get(flow.nodes[at].input[1])
        if mean is not None and flow.nodes[mean].op_type in _SUMS:
            return [mean, at]
    return []


def _near_constants(flow: Flow, dtype: str, masks: Collection[str], probe: Prober) -> set[int]:
    large, tiny, uneven = _unrepresentable_constants(flow, dtype, probe)
    trunk = set(flow.trunk)
    # A scale that is rounded to 0 fails the build.
    unfit, pairs = large | tiny | uneven, (n for n in flow.nodes if n.op_type == "DequantizeLinear")
    unfit_scales = {node.output[0] for node in pairs if node.input[1] in unfit}

    def reads(at: int) -> list[str]:
        return [name for name in flow.reads[at] if not (at in trunk and name in masks)]

    sources, guarding, guarded = set[int](), set[int](), set[str]()
    for at in flow.working:
        node, names = flow.nodes[at], reads(at)
        small = tiny.intersection(names[:2] if node.op_type in HEAVY else names)  # a bias rounds
        scales = node.op_type in ("Div", "Mul")
        if (small and node.op_type in _GUARDS) or (
            node.op_type in _GUARDED and guarded.intersection(names)
        ):
            guarding.add(at)
            spent = node.op_type == "Log" or (scales and flow.constants.isdisjoint(names))
            guarded.update(() if spent else made_by(node))
        elif small or (scales and uneven.intersection(names)):
            sources.add(at)
        if large.intersection([*names, *made_by(node)]) or unfit_scales.intersection(names):
            sources.add(at)

    def spread(fitting: Collection[str]) -> tuple[set[int], set[str]]:
        nodes, unfit = set[int](), set[str]()
        for at in flow.working:
            if at in sources or unfit.intersection(reads(at)):
                nodes.add(at)
                unfit.update(n for n in _floats(flow, made_by(flow.nodes[at])) if n not in fitting)
        return nodes, unfit

    nodes, doubtful = spread(())
    if nodes & trunk:
        nodes, _ = spread(_fitting(doubtful, dtype, probe))
    return nodes | guarding


def _unrepresentable_constants(flow: Flow, dtype: str, probe: Prober) -> tuple[set[str], ...]:
    """Those that overflow, those that underflow, and those of which only some elements do."""
    large, tiny, uneven = found = set[str](), set[str](), set[str]()
    for name, array in _constants(flow, probe):
        exact = np.abs(array[np.isfinite(array)])
        with np.errstate(over="ignore"):
            error = np.abs(exact.astype(dtype_named(dtype)).astype(np.float32) - exact)
        if np.isinf(worst := error.max(initial=0)):
            large.add(name)
        elif worst > _ROUNDING * exact.max(initial=0):
            tiny.add(name)
        elif (error > _ROUNDING * exact).any():
            uneven.add(name)
    for at, node in enumerate(flow.nodes):  # a constant is converted with all that it is made of
        for names in found if flow.constants.intersection(node.output) else ():
            if names.intersection(flow.reads[at]):
                names.update(_floats(flow, made_by(node)))
    return found


def _constants(flow: Flow, probe: Prober) -> Iterator[tuple[str, Array]]:
    for name in _floats(flow, flow.weights):
        yield name, array_of(flow.weights[name])
    computed = []
    for node in flow.nodes:
        if not _floats(flow, node.output[:1]):
            continue
        if stored := [one for one in node.attribute if one.name.startswith("value")]:
            if isinstance(value := helper.get_attribute_value(stored[0]), TensorProto):
                value = array_of(value)
            yield node.output[0], np.asarray(value, np.float32)
        elif node.output[0] in flow.constants and not node.op_type.endswith("Linear"):
            moved = node.op_type in MOVES and _floats(flow, node.input[:1])
            computed += [] if moved else [node.output[0]]
    with suppress(RouteError):  # the CPU does not run every model
        yield from next(iter(probe.values(computed))).items() if computed else ()


def _fitting(names: Collection[str], dtype: str, probe: Prober) -> set[str]:
    """Those whose channels all peak well inside the type's range. Other inputs may go further."""
    quiet, loud = dict.fromkeys(names, 0.0), dict.fromkeys(names, 0.0)
    with suppress(RouteError):
        for values in islice(probe.values(names), _PROBED):
            for name, array in values.items():
                if (peaks := _channel_peaks(array)).size:
                    quiet[name] = max(quiet[name], float(peaks.min()))
                    loud[name] = max(loud[name], float(peaks.max()))
    limits = ml_dtypes.finfo(dtype_named(dtype))  # type: ignore[no-untyped-call]
    least, most = float(limits.smallest_normal), float(limits.max) / _HEADROOM
    return {name for name in names if least <= quiet[name] and loud[name] <= most}


def _channel_peaks(array: Array) -> Array:
    """Those that are not 0. Channels come second in an image, and last in all else."""
    sizes = np.atleast_2d(np.where(np.isfinite(array), np.abs(array), 0))
    axes = set(range(sizes.ndim))
    peaks = np.concatenate([sizes.max(tuple(axes - {own}), initial=0) for own in {1, max(axes)}])
    return np.asarray(peaks[peaks > 0])


def _floats(flow: Flow, names: Iterable[str]) -> list[str]:
    return [name for name in names if flow.element_type(name) == TensorProto.FLOAT]


def _value_readers(flow: Flow, name: str) -> list[int]:
    return [at for at in flow.readers[name] if flow.nodes[at].op_type not in ("Shape", "Size")]
