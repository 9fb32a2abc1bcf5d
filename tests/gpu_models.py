"""Small models of the forms that a GPU's builder fuses, each with its samples."""

import numpy as np
from onnx import helper

from tests import models

WIDTH, HEADS, TOKENS = 128, 2, 64


class Net:
    def __init__(self):
        self.nodes, self.weights = [], {}

    def add(self, operator, *inputs, **attributes):
        """An input is a name, or an array that becomes a constant."""
        output, names = f"t{len(self.nodes)}", []
        for place, given in enumerate(inputs):
            names.append(given if isinstance(given, str) else f"{output}.{place}")
            if not isinstance(given, str):
                self.weights[names[-1]] = np.asarray(given)
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def weight(self, *shape):
        return models.weight(len(self.nodes), *shape)

    def linear(self, x, rows=WIDTH, columns=WIDTH):
        return self.add(
            "Add", self.add("MatMul", x, self.weight(rows, columns)), self.weight(columns)
        )

    def convolve(self, x, channels=32, **attributes):
        weights = self.weight(channels, channels, 3, 3) / 3
        return self.add("Conv", x, weights, self.weight(channels), pads=[1] * 4, **attributes)

    def normalize(self, x):
        """LayerNorm, as exporters spelt it out before opset 17."""
        add, one = self.add, np.ones(WIDTH, np.float32)
        centred = add("Sub", x, add("ReduceMean", x, axes=[-1]))
        variance = add("ReduceMean", add("Pow", centred, np.float32(2)), axes=[-1])
        scaled = add("Div", centred, add("Sqrt", add("Add", variance, np.float32(1e-5))))
        return add("Add", add("Mul", scaled, one + self.weight(WIDTH)), self.weight(WIDTH))

    def attend(self, x):
        add = self.add

        def heads(order):
            split = add("Reshape", self.linear(x), np.array([0, 0, HEADS, WIDTH // HEADS]))
            return add("Transpose", split, perm=order)

        scores = add("MatMul", heads([0, 2, 1, 3]), heads([0, 2, 3, 1]))
        shares = add("Softmax", add("Div", scores, np.float32(8)))
        y = add("Transpose", add("MatMul", shares, heads([0, 2, 1, 3])), perm=[0, 2, 1, 3])
        return self.linear(add("Reshape", y, np.array([0, 0, WIDTH])))

    def finish(self, shape, rank=None):
        """The model, from x to y, and four samples."""
        self.nodes[-1].output[0] = "y"
        dims = [f"y{axis}" for axis in range(rank or len(shape))]
        ports = [("x", models.FLOAT, shape)], [("y", models.FLOAT, dims)]
        rng = np.random.default_rng(0)
        samples = [{"x": rng.normal(size=shape).astype(np.float32)} for _ in range(4)]
        return models.make(self.nodes, *ports, self.weights), samples


def transformer(layers=2):
    net, x = Net(), "x"
    for _ in range(layers):
        x = net.normalize(net.add("Add", net.attend(x), x))
        inner = net.add("Relu", net.linear(x, columns=2 * WIDTH))
        x = net.normalize(net.add("Add", net.linear(inner, rows=2 * WIDTH), x))
    return net.finish([2, TOKENS, WIDTH])


def resnet():
    net = Net()
    x = net.add("MaxPool", net.add("Relu", net.convolve("x")), kernel_shape=[2, 2], strides=[2, 2])
    for _ in range(2):
        y = net.convolve(net.add("Relu", net.convolve(x)))
        x = net.add("Relu", net.add("Add", x, y))
    return net.finish([1, 32, 16, 16])


def decoding_step():
    """One row, so that each product waits for its weights."""
    net = Net()
    net.linear(net.add("Relu", net.linear("x", 256, 512)), 512, 256)
    return net.finish([1, 256])


def recurrent():
    net = Net()
    gates = [net.weight(32, 4 * 32).T[None].copy() for _ in range(2)]
    states = net.add("LSTM", net.linear("x", 32, 32), *gates, hidden_size=32)
    net.linear(net.add("Squeeze", states, np.array([1])), 32, 32)
    return net.finish([4, 2, 32])


def upsampling():
    net = Net()
    x = net.add("HardSwish", net.convolve("x"))
    net.add("ConvTranspose", x, net.weight(32, 16, 2, 2), strides=[2, 2], group=2)
    return net.finish([1, 32, 8, 8])
