"""Says what share of a model's multiplications lower precision can reach, and why not the rest.

They are counted from the shapes in ONNX Runtime's profile of one run, so a branch that is not taken
counts for nothing, and a loop's body counts each time.
"""

import json
import math
import re
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import onnx
import onnxruntime as ort

from routetune.model.cautions import IN_A_BODY, REACHED
from routetune.model.graph import nodes_of
from routetune.model.parts.flow import Flow, made_by
from routetune.model.parts.running import Cpu
from routetune.model.parts.weights import save
from routetune.model.tensors import Tensors
from routetune.space.precision import Layout

_MULTIPLIES = re.compile("MatMul|Gemm|Conv|Attention|LSTM|GRU|RNN")
_QUANTIZED = re.compile("Integer|Quantize|NBits|^Q[A-Z]")


def shares_of(flow: Flow, layout: Layout, cpu: Cpu, sample: Tensors) -> dict[str, float]:
    """By REACHED, or the reason against. It is empty where the CPU does not run the model."""
    model, tuned = flow.in_order(), {one.tensor for one in layout.operators}
    for number, node in enumerate(nodes_of(model)):
        node.name = f"inner {number}"
    for at, node in enumerate(model.graph.node):
        node.name = str(at)
    counts = Counter[str]()
    for name, details in _profile(model, cpu, sample):
        if _MULTIPLIES.search(details["op_name"]):
            reason = _reason(flow, int(name), tuned) if name.isdecimal() else IN_A_BODY
            counts[reason] += _multiplications(details)
    return {reason: count / counts.total() for reason, count in (+counts).most_common()}


def _reason(flow: Flow, at: int, tuned: set[str]) -> str:
    node = flow.nodes[at]
    if made_by(node)[0] in tuned:
        return REACHED
    if _QUANTIZED.search(node.op_type):
        return "quantized already"
    if not flow.constants.intersection(node.input[:2]):
        return "products of two activations, as in attention"
    if onnx.TensorProto.FLOAT not in map(flow.element_type, node.input[:2]):
        return "in another type than float32"
    return f"in a form of {node.op_type} that this back end does not lower"


def _profile(model: onnx.ModelProto, cpu: Cpu, sample: Tensors) -> list[tuple[str, Any]]:
    with TemporaryDirectory(dir=cpu.folder) as folder:
        options = cpu.options()
        options.enable_profiling, options.profile_file_prefix = True, f"{folder}/profile"
        options.add_session_config_entry("session.disable_prepacking", "1")  # which hides shapes
        save(model, path := Path(folder) / "model.onnx")
        try:
            session = ort.InferenceSession(path, options, ["CPUExecutionProvider"])
            session.run(None, {port.name: sample[port.name] for port in session.get_inputs()})
        except Exception:  # its error classes share no base
            return []
        events = json.loads(Path(session.end_profiling()).read_bytes())
    ran = (event for event in events if event["name"].endswith("_kernel_time"))
    return [(event["name"].removesuffix("_kernel_time"), event["args"]) for event in ran]


def _multiplications(details: Any) -> int:
    inputs, outputs = (
        [dims for entry in details[f"{side}_type_shape"] for dims in entry.values()]
        for side in ("input", "output")
    )
    operator, first = details["op_name"], inputs[0]
    if not (tables := [dims for dims in inputs[1:] if len(dims) > 1]) or not outputs or not first:
        return math.prod(first)
    if "Conv" in operator:
        positions = first if "Transpose" in operator else outputs[0]
        return math.prod(positions) * math.prod(tables[0][1:])
    if re.search("MatMul|Gemm", operator):
        return math.prod(outputs[0]) * int(first[-1])
    if "Attention" in operator and len(tables[0]) > 2:  # it is given keys and values, not weights
        return 2 * math.prod(first) * int(tables[0][-2])
    weights = tables[: 1 if "Attention" in operator else 2]
    return math.prod(first[:-1]) * sum(map(math.prod, weights))
