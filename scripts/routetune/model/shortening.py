"""Makes short sequences of padded samples.

A transformer at lower precision can be many times less accurate on a few tokens among much padding
than on a full sentence, and users' samples seldom include such an input.
"""

from collections.abc import Sequence

import numpy as np

from routetune.model.tensors import Array, Tensors

_LENGTHS = (3, 4, 6, 10)


def shortened(samples: Sequence[Tensors]) -> list[Tensors]:
    """Each keeps a sample's first tokens and its last one, which closes it. None without a mask."""
    padded = [(sample, mask) for sample in samples if (mask := _padding_mask(sample)) is not None]
    made = []
    for at, length in enumerate(_LENGTHS if padded else ()):
        sample, mask = padded[at % len(padded)]
        tokens = mask.astype(np.int64).sum(axis=1)
        if length < tokens.min():
            places = np.full(mask.shape, -1)  # the last place holds padding
            places[:, :length] = np.arange(length)
            places[:, length - 1] = tokens - 1
            rows = np.arange(len(mask))[:, None]
            alike = {name: a for name, a in sample.items() if a.shape[:2] == mask.shape}
            made.append(sample | {name: array[rows, places] for name, array in alike.items()})
    return made


def _padding_mask(sample: Tensors) -> Array | None:
    """One whose rows are each some ones, and then some zeros."""
    for name, array in sample.items():
        if "mask" in name.lower() and array.ndim == 2 and array.size and array.dtype.kind != "U":
            ones = np.arange(array.shape[1]) < (array == 1).sum(axis=1, keepdims=True)
            if np.array_equal(array, ones) and not ones[:, -1].any():
                return array
    return None
