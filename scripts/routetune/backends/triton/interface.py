"""The tensors of the ONNX model that an engine was made from, at the shapes that were tuned."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from routetune.backends.triton import Batching, Tensor
from routetune.errors import ConfigError, RoutetuneError
from routetune.model.case import Case
from routetune.model.dimensions import sizes_in
from routetune.model.generate import Generator
from routetune.model.graph import Port, inputs_of, is_tensor, optional_inputs, outputs_of
from routetune.model.shapes import Profile, resolve, written
from routetune.model.source import parse_model
from routetune.model.tensors import Array
from routetune.model.unoptimized import open_model, session_options

_ROWS = 3  # of the batch that shows whether rows are independent
_ROUNDING = 1e-2  # of an output's size in 16 bits. In wider types it is the square of that.


class Interface:
    """`shapes` is as in a config. ONNX Runtime needs the `plugins` to run the model."""

    def __init__(
        self, path: Path, shapes: Mapping[str, object], plugins: Iterable[str] = ()
    ) -> None:
        if not path.is_file():
            raise ConfigError(f"The export reads the model that was tuned, but {path} is gone.")
        self._path, self._plugins, self.model = path, list(plugins), parse_model(path)
        for output in (one for one in self.model.graph.output if not is_tensor(one.type)):
            raise ConfigError(f"Triton serves tensors, and {output.name!r} is a sequence or a map.")
        self._optional = optional_inputs(self.model)
        self._ports = [*inputs_of(self.model), *self._optional]
        self.profiles = resolve(self._ports, dict(shapes), [])

    @classmethod
    def of(cls, case: Case, plugins: Iterable[str] = ()) -> "Interface":
        path = Path(case.model)
        try:
            found = cls(path, case.profiles, plugins)
        except ConfigError as error:
            raise ConfigError(f"{error} Run `routetune tune` again, then export.") from error
        types = {one.name: one.dtype for one in (*found.inputs, *found.outputs)}
        if types != case.inputs | case.outputs:
            raise ConfigError(f"{path} is no longer the model that was tuned. Tune it again.")
        return found

    @cached_property
    def inputs(self) -> list[Tensor]:
        """A size that was tuned at one value is fixed, so that Triton refuses any other."""
        return [
            Tensor(port.name, port.dtype, _dims(self.profiles[port.name]), port in self._optional)
            for port in self._ports
        ]

    @cached_property
    def outputs(self) -> list[Tensor]:
        sizes = sizes_in(self._ports, {one.name: one.dims or () for one in self.inputs})
        fixed = {name: size for name, size in sizes.items() if size >= 0}
        return [_output(port, fixed) for port in outputs_of(self.model)]

    @property
    def ranges(self) -> list[str]:
        """A note on the sizes that vary, since a config cannot bound them."""
        skipped = int(self.batching.most > 0)
        varying = [one.name for one in self.inputs if -1 in (one.dims or ())[skipped:]]
        if not varying:
            return []
        least, most = (written(self.profiles[varying[0]][bound]) for bound in ("min", "max"))
        others = f", and so on for {len(varying) - 1} more" * (len(varying) > 1)
        return [f"Only {least} to {most} was tuned and checked for {varying[0]!r}{others}."]

    @cached_property
    def batching(self) -> Batching:
        firsts = {(*p["min"][:1], *p["max"][:1]) for p in self.profiles.values()}
        if self._optional or len(firsts) != 1 or () in firsts:
            return Batching(why_not="the inputs do not all begin with one axis")
        ((least, most),) = firsts
        if least != 1 or most == 1:
            span = " to ".join(map(str, dict.fromkeys((least, most))))
            return Batching(why_not=f"the first axis was tuned at {span}, not over a range from 1")
        if fixed := [one.name for one in self.outputs if (one.dims or ())[:1] != (-1,)]:
            return Batching(why_not=f"the output {fixed[0]!r} does not begin with the batch")
        try:
            mixed = self._mixes_rows(min(most, _ROWS))
        except RoutetuneError as error:
            return Batching(why_not=f"the model could not be tried on a batch ({error})")
        if mixed:
            return Batching(why_not=f"a row of {mixed!r} does not follow from that row alone")
        return Batching(most, merges=True)

    def _mixes_rows(self, rows: int) -> str | None:
        """The first output that differs between a batch and its rows one by one.

        An axis may as well be time, or a set that the model pools, whatever it is called.
        """
        infer = open_model(self._path, session_options(self._plugins, 1), "")
        shapes = {name: [rows, *profile["opt"][1:]] for name, profile in self.profiles.items()}
        batch = Generator(self.model, self._ports).sample(shapes, {}, seed=0)
        singly = [infer({name: x[n : n + 1] for name, x in batch.items()}) for n in range(rows)]
        together = infer(batch).items()
        return next((k for k, y in together if not _stacks(y, [one[k] for one in singly])), None)


def declared(tensor: Tensor, dims: Iterable[object]) -> Tensor:
    """With the sizes that a runtime reports. Any that is not a whole number varies."""
    return replace(tensor, dims=tuple(dim if isinstance(dim, int) else -1 for dim in dims))


def _dims(profile: Profile) -> tuple[int, ...]:
    return tuple(a if a == b else -1 for a, b in zip(profile["min"], profile["max"], strict=True))


def _output(port: Port, sizes: Mapping[str, int]) -> Tensor:
    """A sum is left open, since exporters write `past + 1` whatever the number of new tokens."""
    tensor, dims = Tensor(port.name, port.dtype, None), port.dims
    return tensor if dims is None else declared(tensor, (sizes.get(str(d), d) for d in dims))


def _stacks(whole: Array, rows: list[Array]) -> bool:
    if len(whole) != len(rows) or any(row.shape != (1, *whole.shape[1:]) for row in rows):
        return False
    if "float" not in whole.dtype.name:
        return np.array_equal(whole, np.concatenate(rows))
    wanted, found = whole.astype(float), np.concatenate(rows).astype(float)
    size = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
    share = _ROUNDING if whole.dtype.itemsize < 4 else _ROUNDING**2
    return np.allclose(wanted, found, rtol=0, atol=share * size, equal_nan=True)
