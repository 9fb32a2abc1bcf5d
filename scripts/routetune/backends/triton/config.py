"""The text of a model's config.pbtxt."""

from collections.abc import Iterator
from typing import Any

from routetune.backends.triton import Serving, Tensor
from routetune.errors import ConfigError
from routetune.files import Json

_TYPES = {
    **{f"{kind}{n}": f"{kind.upper()}{n}" for kind in ("int", "uint") for n in (8, 16, 32, 64)},
    **{f"float{bits}": f"FP{bits}" for bits in (16, 32, 64)},
    **{"bool": "BOOL", "bfloat16": "BF16", "str": "STRING"},
}


class _Constant(str):
    """A value of an enumeration, which has no quotes."""


def config_text(name: str, serving: Serving) -> str:
    batching = serving.batching
    kind = _Constant("KIND_GPU" if serving.on_gpu else "KIND_CPU")
    parameters = serving.parameters.items()
    message = {
        "name": name,
        "backend": serving.backend,
        "max_batch_size": batching.most,
        "input": [_tensor(one, batching.most > 0) for one in serving.inputs],
        "output": [_tensor(one, batching.most > 0) for one in serving.outputs],
        "instance_group": [{"count": 1, "kind": kind}],
        "dynamic_batching": {} if batching.merges else None,
        **serving.fields,
        "parameters": [{"key": key, "value": {"string_value": text}} for key, text in parameters],
    }
    return "".join(f"{line}\n" for line in _fields(message))


def _tensor(tensor: Tensor, batched: bool) -> Json:
    if tensor.dtype and tensor.dtype not in _TYPES:
        raise ConfigError(f"Triton has no type for {tensor.name!r}, which is {tensor.dtype}.")
    dims = tensor.dims and tensor.dims[batched:]
    return {
        "name": tensor.name,
        "data_type": tensor.dtype and _Constant(f"TYPE_{_TYPES[tensor.dtype]}"),
        # Triton takes neither a size of 0 nor a tensor without dimensions.
        "dims": None if dims is None else tuple(size or -1 for size in dims) or (1,),
        "reshape": {"shape": ()} if batched and dims == () else None,
        "optional": tensor.optional or None,
        "is_shape_tensor": tensor.is_shape or None,
    }


def _fields(message: Json) -> Iterator[str]:
    for key, given in message.items():
        for value in given if isinstance(given, list) else [given] * (given is not None):
            if isinstance(value, dict):
                yield " ".join([key, "{", *_fields(value), "}"])
            else:
                yield f"{key}: {_literal(value)}"


def _literal(value: Any) -> str:
    if isinstance(value, _Constant):
        return value
    if isinstance(value, tuple):
        return f"[{', '.join(map(_literal, value))}]"
    if not isinstance(value, str):
        return str(value).lower()
    content = value.encode(errors="surrogateescape")
    escaped = (chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:03o}" for b in content)
    return f'"{"".join(escaped)}"'
