"""ONNX graphs around published weights, for models that are not published as ONNX."""

import numpy as np
from huggingface_hub import hf_hub_download
from onnx import helper
from safetensors.numpy import load_file

from tests import models


class _Network:
    def __init__(self, repository):
        self.weights = load_file(hf_hub_download(repository, "model.safetensors"))
        self._nodes = []

    def add(self, operator, *inputs, **attributes):
        """An input is a name, or an array that becomes a constant."""
        output, names = f"t{len(self._nodes)}", []
        for place, given in enumerate(inputs):
            names.append(given if isinstance(given, str) else f"{output}.{place}")
            if not isinstance(given, str):
                self.weights[names[-1]] = np.array(given, order="C")
        self._nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def model(self, inputs, dims):
        self._nodes[-1].output[0] = "y"
        used = {name for node in self._nodes for name in node.input}
        weights = {name: array for name, array in self.weights.items() if name in used}
        return models.make(self._nodes, inputs, [("y", models.FLOAT, dims)], weights)


def resnet18():
    net = _Network("timm/resnet18.a1_in1k")
    add = net.add

    def convolve(x, conv, norm, stride):
        pad = net.weights[f"{conv}.weight"].shape[-1] // 2
        x = add("Conv", x, f"{conv}.weight", strides=[stride] * 2, pads=[pad] * 4)
        parts = ("weight", "bias", "running_mean", "running_var")
        return add("BatchNormalization", x, *(f"{norm}.{part}" for part in parts))

    x = add("Relu", convolve("x", "conv1", "bn1", 2))
    x = add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for block in (f"layer{stage}.{place}" for stage in range(1, 5) for place in range(2)):
        narrows = f"{block}.downsample.0.weight" in net.weights
        y = add("Relu", convolve(x, f"{block}.conv1", f"{block}.bn1", 2 if narrows else 1))
        y = convolve(y, f"{block}.conv2", f"{block}.bn2", 1)
        if narrows:
            x = convolve(x, f"{block}.downsample.0", f"{block}.downsample.1", 2)
        x = add("Relu", add("Add", x, y))
    add("Gemm", add("Flatten", add("GlobalAveragePool", x)), "fc.weight", "fc.bias", transB=1)
    return net.model([("x", models.FLOAT, [1, 3, 224, 224])], [1, 1000])


def distilbert(tokens=64):
    net = _Network("distilbert/distilbert-base-uncased")
    _encode(net, tokens)
    return net.model(_token_inputs(tokens), [1, tokens, 768])


def sst2(tokens=64):
    """DistilBERT as a sentiment classifier. The logits are for negative and positive."""
    net = _Network("distilbert/distilbert-base-uncased-finetuned-sst-2-english")
    first = net.add("Gather", _encode(net, tokens), np.array(0), axis=1)
    _linear(net, net.add("Relu", _linear(net, first, "pre_classifier")), "classifier")
    return net.model(_token_inputs(tokens), [1, 2])


def distilgpt2(tokens=32):
    """The next token's logits at every position, with no key-value cache."""
    net = _Network("distilbert/distilgpt2")
    add, real = net.add, np.float32

    def linear(x, name):  # GPT-2 stores its weights as [in, out]
        return add("Add", add("MatMul", x, f"{name}.weight"), f"{name}.bias")

    def normalize(x, name):
        return add("LayerNormalization", x, f"{name}.weight", f"{name}.bias", epsilon=1e-5)

    def gelu(x):  # the tanh approximation, which GPT-2 was trained with
        inner = add("Add", x, add("Mul", add("Pow", x, real(3)), real(0.044715)))
        gate = add("Add", add("Tanh", add("Mul", inner, real((2 / np.pi) ** 0.5))), real(1))
        return add("Mul", add("Mul", x, gate), real(0.5))

    mask = add("Add", _padding_mask(net), np.triu(np.full((tokens, tokens), -1e9, real), 1))
    places = net.weights["transformer.wpe.weight"][:tokens]
    x = add("Add", add("Gather", "transformer.wte.weight", "input_ids"), places)
    for layer in (f"transformer.h.{number}" for number in range(6)):
        y = linear(normalize(x, f"{layer}.ln_1"), f"{layer}.attn.c_attn")
        thirds = (add("Slice", y, [start], [start + 768], [2]) for start in (0, 768, 1536))
        x = add("Add", linear(_attend(net, *thirds, mask), f"{layer}.attn.c_proj"), x)
        y = gelu(linear(normalize(x, f"{layer}.ln_2"), f"{layer}.mlp.c_fc"))
        x = add("Add", linear(y, f"{layer}.mlp.c_proj"), x)
    add("MatMul", normalize(x, "transformer.ln_f"), net.weights["transformer.wte.weight"].T)
    return net.model(_token_inputs(tokens), [1, tokens, 50257])


def _encode(net, tokens):
    """DistilBERT's last hidden state."""
    add, real = net.add, np.float32

    def normalize(x, name):
        return add("LayerNormalization", x, f"{name}.weight", f"{name}.bias", epsilon=1e-12)

    mask = _padding_mask(net)
    top = "distilbert.embeddings"
    places = net.weights[f"{top}.position_embeddings.weight"][:tokens]
    x = add("Add", add("Gather", f"{top}.word_embeddings.weight", "input_ids"), places)
    x = normalize(x, f"{top}.LayerNorm")
    for layer in (f"distilbert.transformer.layer.{number}" for number in range(6)):
        query, key, value = (_linear(net, x, f"{layer}.attention.{name}_lin") for name in "qkv")
        y = _linear(net, _attend(net, query, key, value, mask), f"{layer}.attention.out_lin")
        x = normalize(add("Add", y, x), f"{layer}.sa_layer_norm")
        y = _linear(net, x, f"{layer}.ffn.lin1")
        gate = add("Add", add("Erf", add("Div", y, real(2**0.5))), real(1))
        y = _linear(net, add("Mul", add("Mul", y, gate), real(0.5)), f"{layer}.ffn.lin2")
        x = normalize(add("Add", y, x), f"{layer}.output_layer_norm")
    return x


def _linear(net, x, name):
    return net.add("Add", net.add("MatMul", x, net.weights[f"{name}.weight"].T), f"{name}.bias")


def _attend(net, query, key, value, mask):
    """Twelve heads of 64."""
    add = net.add

    def heads(x, order):
        return add("Transpose", add("Reshape", x, np.array([0, 0, 12, 64])), perm=order)

    scores = add("MatMul", heads(query, [0, 2, 1, 3]), heads(key, [0, 2, 3, 1]))
    shares = add("Softmax", add("Add", add("Div", scores, np.float32(8)), mask))
    y = add("Transpose", add("MatMul", shares, heads(value, [0, 2, 1, 3])), perm=[0, 2, 1, 3])
    return add("Reshape", y, np.array([0, 0, 768]))


def _padding_mask(net):
    hidden = net.add("Sub", np.float32(1), net.add("Cast", "attention_mask", to=models.FLOAT))
    return net.add("Unsqueeze", net.add("Mul", hidden, np.float32(-1e9)), np.array([1, 2]))


def _token_inputs(tokens):
    return [(name, models.INT64, [1, tokens]) for name in ("input_ids", "attention_mask")]
