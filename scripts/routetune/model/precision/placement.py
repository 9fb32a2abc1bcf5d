"""Finds the places, besides heavy operators, where Q/DQ may or may not pay on a GPU."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from onnx import TensorProto

from routetune.model.parts.flow import Flow

RESIDUAL, ATTENTION, PATCHES = "residual", "attention", "patches"
_EPILOGUE = ("Add", "BatchNormalization", "Dropout", "Identity", "Mul")  # with constants alone
_AROUND_SOFTMAX = ("Add", "Cast", "Div", "Dropout", "Identity", "Mul", "Reshape", "Where")
_REACH = 24  # nodes between one of attention's products and the projection that follows it


@dataclass(frozen=True)
class Site:
    name: str
    at: int  # the node
    inputs: tuple[int, ...]  # the places of those that would get Q/DQ
    operator: str  # the output of the heavy operator whose kind it takes


def sites_of(flow: Flow) -> list[Site]:
    heavy = set(flow.lowerable)
    sites = [*_residuals(flow, heavy), *_attentions(flow, heavy), *_patches(flow, heavy)]
    return [site for site in sites if all(_is_plain(flow, site.at, at) for at in site.inputs)]


def _is_plain(flow: Flow, at: int, place: int) -> bool:
    name = flow.nodes[at].input[place]
    maker = flow.nodes[flow.maker[name]].op_type if name in flow.maker else ""
    return flow.element_type(name) == TensorProto.FLOAT and maker != "DequantizeLinear"


def _residuals(flow: Flow, heavy: set[int]) -> Iterator[Site]:
    """With its other input quantized, an addition joins the 8-bit kernel before it."""
    carried = {name for at in flow.trunk for name in flow.nodes[at].output}
    carried |= {flow.operands(at)[0] for at in heavy}
    for at in flow.trunk:
        node = flow.nodes[at]
        if node.op_type != "Add" or not carried.issuperset(node.input):
            continue
        sources = [_source(flow, name, heavy) for name in node.input]
        # Where both come from heavy operators, the one with fewer weights is a projection shortcut.
        sizes = [-1 if one is None else _size(flow, one) for one in sources]
        if (source := sources[fused := sizes.index(max(sizes))]) is not None:
            yield Site(RESIDUAL, at, (1 - fused,), flow.nodes[source].output[0])


def _size(flow: Flow, at: int) -> int:
    return sum(flow.dims(flow.operands(at)[1]))


def _source(flow: Flow, name: str, heavy: set[int]) -> int | None:
    """The heavy operator whose kernel would write the tensor."""
    while (at := flow.maker.get(name)) is not None and len(flow.readers[name]) == 1:
        if at in heavy:
            return at
        varying = [read for read in flow.reads[at] if read not in flow.constants]
        if flow.nodes[at].op_type not in _EPILOGUE or len(varying) != 1:
            break
        name = varying[0]
    return None


def _attentions(flow: Flow, heavy: set[int]) -> Iterator[Site]:
    """Both of attention's products, which a fused kernel takes in one type."""
    trunk = set(flow.trunk)
    for at in (at for at in flow.trunk if flow.nodes[at].op_type == "Softmax"):
        first: int | None = at
        while first is not None and (first == at or flow.nodes[first].op_type in _AROUND_SOFTMAX):
            makers = (flow.maker.get(name) for name in flow.reads[first])
            first = max((maker for maker in makers if maker in trunk), default=None)
        after = list(_following(flow, at))
        second = next((n for n in after if flow.nodes[n].op_type not in _AROUND_SOFTMAX), None)
        products = [n for n in (first, second) if n is not None and n not in heavy]
        projection = next((flow.nodes[n].output[0] for n in after if n in heavy), "")
        if [flow.nodes[n].op_type for n in products] == ["MatMul", "MatMul"]:
            yield from (Site(ATTENTION, n, (0, 1), projection) for n in products)


def _patches(flow: Flow, heavy: set[int]) -> Iterator[Site]:
    """A convolution's result that becomes tokens is otherwise written out twice on its way."""
    for at in sorted(at for at in heavy if flow.nodes[at].op_type == "Conv"):
        after = list(islice(_following(flow, at), 2))
        if [flow.nodes[n].op_type for n in after] == ["Reshape", "Transpose"]:
            yield Site(PATCHES, after[0], (0,), flow.nodes[at].output[0])


def _following(flow: Flow, at: int) -> Iterator[int]:
    """The nodes that a node's result passes through, for as long as it takes one path."""
    for _ in range(_REACH):
        readers = flow.readers[flow.nodes[at].output[0]]
        readers = [reader for reader in readers if flow.nodes[reader].op_type != "Shape"]
        if len(readers) != 1:
            return
        yield (at := readers[0])
