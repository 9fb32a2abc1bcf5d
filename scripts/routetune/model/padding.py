"""Which positions of a model's outputs an attention mask hides. What is there is never read."""

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from routetune.model.tensors import Tensors

if TYPE_CHECKING:
    from routetune.model.graph import Port

# Other masks may mean the opposite, or mark the very positions that matter.
_ATTENTION_MASK = re.compile(r"(attention|attn|^input)_?mask", re.IGNORECASE)


def padded_outputs(inputs: Sequence["Port"], outputs: Sequence["Port"]) -> dict[str, list[str]]:
    """By output, the name of its attention mask and the axis of its tokens."""
    masks = [p for p in inputs if _ATTENTION_MASK.search(p.name) and len(p.dims or ()) == 2]
    two_sequences = len(masks) > 1 or any(re.search("(en|de)coder", p.name) for p in inputs)
    others = {dim for port in inputs for dim in port.dims or ()} - {"?"}
    found = {}
    for output in outputs:
        dims = output.dims or ()
        for mask, axis in ((m, a) for m in masks for a in (1, 2)[: 2 if len(dims) == 4 else 1]):
            assert mask.dims
            if len(dims) <= axis:
                continue
            tokens, size = mask.dims[1], dims[axis]
            named_alike = isinstance(size, str) and size == tokens != "?"
            # An exporter may name the axis anew. In a matrix, equal sizes may be a coincidence.
            may_be = size == tokens or (isinstance(size, str) and size not in others)
            may_be |= isinstance(tokens, str) and "past" in tokens and isinstance(size, str)
            if (named_alike and len(masks) == 1) or (
                may_be and len(dims) > 2 and not two_sequences
            ):
                found[output.name] = [mask.name, str(axis)]
                break
    return found


def visible(padded: Mapping[str, Sequence[str]], inputs: Tensors, outputs: Tensors) -> Tensors:
    """For each output that has hidden positions in this sample, an array that broadcasts to it."""
    found = {}
    for name, (mask_name, place) in padded.items():
        if name not in outputs or mask_name not in inputs:
            continue
        mask, shape, axis = inputs[mask_name], outputs[name].shape, int(place)
        fits = len(shape) > axis and mask.shape == (shape[0], shape[axis])
        if fits and not mask.all() and mask.any() and ((mask == 0) | (mask == 1)).all():
            sizes = [size if at in (0, axis) else 1 for at, size in enumerate(shape)]
            found[name] = (mask == 1).reshape(sizes)
    return found
