"""Makes a decoder's samples, with their key-value cache, out of token sequences.

The names are those of Hugging Face Optimum's exports.
"""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from routetune.errors import ConfigError, RouteError
from routetune.model.graph import Port
from routetune.model.tensors import Infer, Tensors, dtype_named

_IDS, _MASK, _POSITIONS = "input_ids", "attention_mask", "position_ids"
_BRANCH = "use_cache_branch"


class Decoder:
    """`open_model` is called once, and only if a sample needs a cache."""

    def __init__(
        self, inputs: Sequence[Port], outputs: Sequence[Port], open_model: Callable[[], Infer]
    ) -> None:
        self._ports, self._open = {port.name: port for port in inputs}, open_model
        pairs = {name: name.replace("past_key_values", "present") for name in self._ports}
        given = {port.name for port in outputs}
        self._cache = {past: new for past, new in pairs.items() if past != new and new in given}

    def completed(self, label: str, sample: Tensors) -> Tensors:
        """The step that reads the last token, after the model has read all before it."""
        if not self._cache or _IDS not in sample or not sample.keys().isdisjoint(self._cache):
            return sample
        ids = sample[_IDS]
        mask = sample.get(_MASK, np.ones_like(ids))
        if ids.ndim != 2 or mask.shape != ids.shape:
            raise ConfigError(f"{label}: {_IDS} and any {_MASK} must both be [batch, tokens].")
        # A row that is padded on the right would end in a step that no user takes.
        length = int(min((np.flatnonzero(row).max(initial=-1) + 1 for row in mask), default=0))
        if length < 2:
            raise ConfigError(f"{label} needs two tokens or more to make a cache from.")
        whole = sample | {_MASK: mask}
        cache = {name: self._empty(self._ports[name], len(ids)) for name in self._cache}
        one_by_one = (self._ports[_IDS].dims or ())[1:] == (1,)
        spans = [(at, at + 1) for at in range(length - 1)] if one_by_one else [(0, length - 1)]
        for start, end in spans:
            try:
                made = self._run(self._step(whole, start, end) | cache)
            except RouteError as error:
                raise ConfigError(f"No key-value cache can be made of {label}: {error}") from error
            # After its first step, a merged decoder gives nothing for the encoder's keys.
            cache |= {past: made[new] for past, new in self._cache.items() if made[new].size}
        return self._step(whole, length - 1, length) | cache

    @cached_property
    def _run(self) -> Infer:
        return self._open()

    def _step(self, whole: Tensors, start: int, end: int) -> Tensors:
        mask = whole[_MASK][:, :end]
        positions = whole.get(_POSITIONS, np.maximum(mask.cumsum(axis=1) - 1, 0))
        step = {_IDS: whole[_IDS][:, start:end], _MASK: mask, _POSITIONS: positions[:, start:end]}
        step[_BRANCH] = np.array([start > 0])
        return {
            name: np.array(array, dtype_named(self._ports[name].dtype), order="C")
            for name, array in (whole | step).items()
            if name in self._ports
        }

    def _empty(self, port: Port, batch: int) -> np.ndarray:
        dims = [dim if isinstance(dim, int) else 0 for dim in port.dims or (0,)]
        return np.zeros([dims[0] or batch, *dims[1:]], dtype_named(port.dtype))
