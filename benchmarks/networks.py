"""ONNX graphs around published weights, for models that are not published as ONNX."""

import numpy as np
from huggingface_hub import hf_hub_download
from onnx import helper
from safetensors.numpy import load_file
from scipy import ndimage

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
        self._nodes.append(helper.make_node(operator, names, [output], f"n{output}", **attributes))
        return output

    def model(self, inputs, dims):
        self._nodes[-1].output[0] = "y"
        used = {name for node in self._nodes for name in node.input}
        weights = {name: array for name, array in self.weights.items() if name in used}
        return models.make(self._nodes, inputs, [("y", models.FLOAT, dims)], weights)


def resnet18(batch=1):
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
    return net.model([("x", models.FLOAT, [batch, 3, 224, 224])], [batch, 1000])


def dinov2(batch=1):
    """A small vision transformer. It gives the features of the class token and of 256 patches."""
    net = _Network("facebook/dinov2-small")
    add, top = net.add, "embeddings.patch_embeddings.projection"

    def normalize(x, name):
        return add("LayerNormalization", x, f"{name}.weight", f"{name}.bias", epsilon=1e-6)

    x = add("Conv", "x", f"{top}.weight", f"{top}.bias", strides=[14, 14])
    x = add("Transpose", add("Reshape", x, np.array([0, 0, -1])), perm=[0, 2, 1])
    x = add("Concat", np.repeat(net.weights["embeddings.cls_token"], batch, 0), x, axis=1)
    places = net.weights["embeddings.position_embeddings"][0]  # trained for 37 x 37 patches
    fewer = ndimage.zoom(places[1:].reshape(37, 37, -1), (16 / 37, 16 / 37, 1))
    x = add("Add", x, np.concatenate([places[:1], fewer.reshape(256, -1)]))
    for layer in (f"encoder.layer.{number}" for number in range(12)):
        y, names = normalize(x, f"{layer}.norm1"), ("query", "key", "value")
        thirds = [_linear(net, y, f"{layer}.attention.attention.{name}") for name in names]
        y = _linear(net, _attend(net, *thirds, heads=6), f"{layer}.attention.output.dense")
        x = add("Add", add("Mul", y, f"{layer}.layer_scale1.lambda1"), x)
        y = _linear(net, normalize(x, f"{layer}.norm2"), f"{layer}.mlp.fc1")
        y = _linear(net, _gelu(net, y), f"{layer}.mlp.fc2")
        x = add("Add", add("Mul", y, f"{layer}.layer_scale2.lambda1"), x)
    normalize(x, "layernorm")
    return net.model([("x", models.FLOAT, [batch, 3, 224, 224])], [batch, 257, 384])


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


def distilgpt2(tokens=32, batch=1):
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
    return net.model(_token_inputs(tokens, batch), [batch, tokens, 50257])


def _encode(net, tokens):
    """DistilBERT's last hidden state."""
    add = net.add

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
        y = _linear(net, _gelu(net, _linear(net, x, f"{layer}.ffn.lin1")), f"{layer}.ffn.lin2")
        x = normalize(add("Add", y, x), f"{layer}.output_layer_norm")
    return x


def _linear(net, x, name):
    return net.add("Add", net.add("MatMul", x, net.weights[f"{name}.weight"].T), f"{name}.bias")


def _gelu(net, x):
    gate = net.add("Add", net.add("Erf", net.add("Div", x, np.float32(2**0.5))), np.float32(1))
    return net.add("Mul", net.add("Mul", x, gate), np.float32(0.5))


def _attend(net, query, key, value, mask=None, heads=12):
    """Each head has 64 channels."""
    add = net.add

    def split(x, order):
        return add("Transpose", add("Reshape", x, np.array([0, 0, heads, 64])), perm=order)

    scores = add("MatMul", split(query, [0, 2, 1, 3]), split(key, [0, 2, 3, 1]))
    scores = add("Div", scores, np.float32(8))
    shares = add("Softmax", add("Add", scores, mask) if mask else scores)
    y = add("Transpose", add("MatMul", shares, split(value, [0, 2, 1, 3])), perm=[0, 2, 1, 3])
    return add("Reshape", y, np.array([0, 0, 64 * heads]))


def _padding_mask(net):
    hidden = net.add("Sub", np.float32(1), net.add("Cast", "attention_mask", to=models.FLOAT))
    return net.add("Unsqueeze", net.add("Mul", hidden, np.float32(-1e9)), np.array([1, 2]))


def _token_inputs(tokens, batch=1):
    return [(name, models.INT64, [batch, tokens]) for name in ("input_ids", "attention_mask")]
