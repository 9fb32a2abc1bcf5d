"""Generated models with all that makes splitting hard."""

import numpy as np
import onnxruntime as ort
from onnx import TensorProto, helper, numpy_helper

from tests import models

WIDTH = 16
BLOCKS = ("dense", "gemm", "residual", "masked", "tied", "reshaped", "if", "loop", "tap", "list")


class Graph:
    """x[batch, WIDTH] and mask[batch, WIDTH] pass through blocks, which have a method each."""

    def __init__(self, seed=0):
        self.nodes, self.weights, self.taps = [], {}, []
        self._seed, self._count = seed, 0
        self._mask = self.add("Mul", self.add("Cast", "mask", to=models.FLOAT), self.vector())
        self._tied = self.matrix()

    def model(self, blocks, opset=17):
        x = "x"
        for block in blocks:
            x = getattr(self, f"_{block}_block")(x)
        self.nodes.append(helper.make_node("Identity", [x], ["y"]))
        dims = ["batch", WIDTH]
        inputs = [("x", models.FLOAT, dims), ("mask", models.INT64, dims)]
        outputs = [(name, models.FLOAT, dims) for name in ("y", *self.taps)]
        return models.make(self.nodes, inputs, outputs, self.weights, opset)

    def name(self):
        self._count += 1
        return f"t{self._count}"

    def add(self, operator, *inputs, **attributes):
        self.nodes.append(helper.make_node(operator, inputs, [name := self.name()], **attributes))
        return name

    def constant(self, array):
        self.weights[name := self.name()] = array
        return name

    def matrix(self):
        return self.constant(models.weight(1000 * self._seed + self._count, WIDTH, WIDTH))

    def vector(self):
        return self.constant(models.weight(1000 * self._seed + self._count, WIDTH))

    def _dense_block(self, x):
        return self.add(
            "Tanh", self.add("Add", self.add("MatMul", x, self.matrix()), self.vector())
        )

    def _gemm_block(self, x):
        return self.add("Gemm", x, self._tied, self.vector(), transB=1)

    def _residual_block(self, x):
        return self.add("Add", x, self._dense_block(self._dense_block(x)))

    def _masked_block(self, x):
        return self.add("Add", self.add("MatMul", x, self.matrix()), self._mask)

    def _tied_block(self, x):
        return self.add("MatMul", x, self.add("Transpose", self._tied))

    def _reshaped_block(self, x):
        flat = self.add("Reshape", self._dense_block(x), self.constant(np.array([-1])))
        return self.add("Reshape", flat, self.add("Shape", x))

    def _tap_block(self, x):
        self.taps.append(self._dense_block(x))
        return self.taps[-1]

    def _list_block(self, x):
        listed = self.add("SequenceConstruct", self._dense_block(x), x)
        return self._dense_block(self.add("SequenceAt", listed, self.constant(np.array(0))))

    def _if_block(self, x):
        """Its branches read the input, the mask and a weight from outside."""
        branches = {}
        for branch, (operator, other) in {
            "then_branch": ("MatMul", self.matrix()),
            "else_branch": ("Sub", self._mask),
        }.items():
            node = helper.make_node(operator, [x, other], [self.name()])
            branches[branch] = helper.make_graph([node], branch, [], [_value(node.output[0])])
        total = self.add("ReduceSum", x, keepdims=0)
        positive = self.add("Greater", total, self.constant(np.float32(0)))
        return self.add("If", positive, **branches)

    def _loop_block(self, x):
        """Its body has a weight of its own, and reads one from outside."""
        turn, going, state, own, half, result, again = (self.name() for _ in range(7))
        nodes = [
            helper.make_node("MatMul", [state, own], [half]),
            helper.make_node("MatMul", [half, self._tied], [result]),
            helper.make_node("Identity", [going], [again]),
        ]
        inputs = [
            _value(turn, models.INT64, []),
            _value(going, TensorProto.BOOL, []),
            _value(state),
        ]
        outputs = [_value(again, TensorProto.BOOL, []), _value(result)]
        table = numpy_helper.from_array(models.weight(self._count, WIDTH, WIDTH), own)
        body = helper.make_graph(nodes, "body", inputs, outputs, [table])
        return self.add("Loop", self.constant(np.array(2)), "", x, body=body)


def _value(name, kind=models.FLOAT, dims=("batch", WIDTH)):
    return helper.make_tensor_value_info(name, kind, dims)


def samples(count=4, batch=3):
    rng = np.random.default_rng(0)
    shape = (batch, WIDTH)
    return [
        {"x": rng.normal(size=shape).astype(np.float32), "mask": rng.integers(2, size=shape)}
        for _ in range(count)
    ]


def run(model, inputs):
    """A model or its path, on those of the inputs that it takes."""
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    source = model.SerializeToString() if hasattr(model, "graph") else model
    session = ort.InferenceSession(source, options, ["CPUExecutionProvider"])
    outputs = session.run(None, {port.name: inputs[port.name] for port in session.get_inputs()})
    return dict(zip((port.name for port in session.get_outputs()), outputs, strict=True))
