"""Turns products that have their weights first around, since quantizers expect them second."""

from dataclasses import replace

import onnx
from onnx import helper

from routetune.model.parts.flow import Flow
from routetune.model.parts.join import all_names, fresh
from routetune.model.precision.assignment import Assignment
from routetune.space.precision import KEEP


def weights_second(flow: Flow, wanted: Assignment) -> tuple[Flow, Assignment]:
    """W x becomes the transpose of x' W', for those products that are to be quantized."""
    turned = [at for at in flow.weights_first if flow.nodes[at].output[0] in wanted.quantized]
    if not turned:
        return flow, wanted
    model = flow.in_order()
    taken, floats, quantized = all_names(model.graph), dict(wanted.floats), dict(wanted.quantized)
    added: list[onnx.NodeProto] = []
    for node in (model.graph.node[at] for at in turned):
        (weights, source), (result,) = node.input, node.output
        *batch, rows, columns = range(len(flow.dims(source)))
        swap = [*batch, columns, rows]
        left, right, inner = (fresh(f"{name}/turned", taken) for name in (source, weights, result))
        added += [
            helper.make_node("Transpose", [source], [left], perm=swap),
            helper.make_node("Transpose", [weights], [right], perm=[1, 0]),
            helper.make_node("Transpose", [inner], [result], perm=swap),
        ]
        node.input[:], node.output[0] = [left, right], inner
        quantized[inner] = quantized.pop(result)
        floats |= dict.fromkeys((left, inner), floats.get(result, KEEP))
    model.graph.node.extend(added)
    return Flow(Flow(model).in_order()), replace(wanted, floats=floats, quantized=quantized)
