"""Finds the nodes that must stay in float32 because of a constant that 16 bits cannot hold.

That is the node that reads it, and those that follow for as long as the values are out of range
too. Only an attention mask is cut down instead, since its softmax comes out the same.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress

import ml_dtypes
import numpy as np
from onnx import TensorProto, helper

from routetune.errors import RouteError
from routetune.model.parts.flow import HEAVY, Flow, made_by
from routetune.model.parts.weights import array_of
from routetune.model.tensors import Array, Tensors, dtype_named

Probe = Callable[[Collection[str]], Iterable[Tensors]]  # these tensors' values on some samples

_ROUNDING = 2.0**-7  # a larger relative error is more than either type's rounding
_HEADROOM = 16
_MOVES = ("Cast", "Expand", "Flatten", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze")
# A tiny constant here keeps a divisor from 0, which matters on inputs that no sample need show.
_GUARDS = ("Add", "Clip", "Max", "Sub", "Sum", "Where")
_GUARDED = ("Div", "Log", "Mul", "Pow", "Reciprocal", "Sqrt", *_MOVES)


def masks_of(flow: Flow) -> set[str]:
    """The attention masks: floats from off the trunk that an Add or Where feeds to a Softmax."""
    trunk, outputs = set(flow.trunk), set(flow.outputs)
    scores: set[int] = set()  # the nodes whose result only a Softmax sees
    for at in reversed(flow.trunk):
        node = flow.nodes[at]
        passes = node.op_type in ("Add", "Max", "Where", *_MOVES)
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


def wide_nodes(flow: Flow, dtype: str, masks: Collection[str], probe: Probe) -> set[int]:
    large, tiny, uneven = _unrepresentable_constants(flow, dtype, probe)
    trunk = set(flow.trunk)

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
        if large.intersection([*names, *made_by(node)]):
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


def _unrepresentable_constants(flow: Flow, dtype: str, probe: Probe) -> tuple[set[str], ...]:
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


def _constants(flow: Flow, probe: Probe) -> Iterator[tuple[str, Array]]:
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
            moved = node.op_type in _MOVES and _floats(flow, node.input[:1])
            computed += [] if moved else [node.output[0]]
    with suppress(RouteError):  # the CPU does not run every model
        yield from next(iter(probe(computed))).items() if computed else ()


def _fitting(names: Collection[str], dtype: str, probe: Probe) -> set[str]:
    """Those whose channels all peak well inside the type's range. Other inputs may go further."""
    quiet, loud = dict.fromkeys(names, 0.0), dict.fromkeys(names, 0.0)
    with suppress(RouteError):
        for values in probe(names):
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
