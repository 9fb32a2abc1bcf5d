"""Reads the config's `inputs`, `values` and `references` into arrays by name."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from routetune.axes import shape_points
from routetune.config import Entry, Settings
from routetune.errors import ConfigError
from routetune.model.formats import Dims, is_archive, numbered, read_array, read_proto
from routetune.model.graph import Port
from routetune.model.kv_cache import Decoder
from routetune.model.listing import listed
from routetune.model.shapes import check_names, resolve, written
from routetune.model.tensors import Array, Tensors, dtype_named, load_user_file

_TRUTHS = {"true": 1, "on": 1, "yes": 1, "false": 0, "off": 0, "no": 0}
_Shapes = Callable[[Port], Sequence[Dims]]  # those that a raw file may have


class Samples:
    """`defaults` are the stored values of optional inputs, for the samples that leave them out."""

    def __init__(
        self,
        settings: Settings,
        inputs: Sequence[Port],
        outputs: Sequence[Port],
        defaults: Tensors,
        decoder: Decoder,
    ) -> None:
        self._decoder = decoder
        self._shapes = settings.shapes
        self._ports = {"input": inputs, "output": outputs}
        self.files: list[Path] = []  # all that were read
        self._inline = _typed("values", settings.values, inputs)
        self.fixed = defaults | self._inline
        entries, answers = listed(settings.inputs), listed(settings.references)
        self.real = list(map(self._sample, entries))
        self.names = [Path(entry).name if isinstance(entry, str) else "" for entry in entries]
        if len(answers) not in (0, len(self.real)):
            raise ConfigError(
                f"references has {len(answers)} sample(s), but inputs has {len(self.real)}. "
                "Give one for each, in the same order."
            )
        self.references = list(map(self._reference, answers, self.real))

    def _sample(self, entry: Entry) -> Tensors:
        ports = self._ports["input"]
        arrays = self._arrays(entry, "input", self._input_shapes)
        sample = self.fixed | _typed(_label(entry), arrays, ports) | self._inline
        sample = self._decoder.completed(_label(entry), sample)
        for port in ports:
            if port.name not in sample:
                raise ConfigError(
                    f"{_label(entry)} has no array for the input '{port.name}'. "
                    "Add one, or give it under `values:`."
                )
        return {port.name: sample[port.name] for port in ports}

    def _reference(self, entry: Entry, sample: Tensors) -> Tensors:
        arrays = self._arrays(entry, "output", partial(self._output_shapes, sample))
        dtypes = {port.name: dtype_named(port.dtype) for port in self._ports["output"]}
        check_names(_label(entry), list(arrays), list(dtypes), "output")
        if not arrays:
            raise ConfigError(f"{_label(entry)} holds no array.")
        try:
            return {name: _read_as(given, dtypes[name]) for name, given in arrays.items()}
        except (TypeError, ValueError) as error:
            raise ConfigError(f"{_label(entry)} does not fit the outputs: {error}.") from error

    def _arrays(self, entry: Entry, kind: str, shapes: _Shapes) -> dict[str, Any]:
        ports = {port.name: port for port in self._ports[kind]}
        if isinstance(entry, dict):
            check_names(_label(entry), list(entry), list(ports), kind)
            return {name: self._one(given, ports[name], shapes) for name, given in entry.items()}
        if (path := Path(entry).expanduser()).is_dir():
            return self._test_data(path, kind)
        if is_archive(self._path(entry)):
            return load_user_file(path)
        names = [name for name in ports if kind == "output" or name not in self.fixed]
        if len(names) != 1:
            example = ", ".join(f"{name}: FILE" for name in names or ports)
            raise ConfigError(
                f"{path} does not say which {kind} it is for. Write the sample as {{{example}}}."
            )
        return {names[0]: self._one(entry, ports[names[0]], shapes)}

    def _one(self, given: Any, port: Port, shapes: _Shapes) -> Any:
        """Text names a file, and all else is the values themselves."""
        if not isinstance(given, str):
            return given
        if not is_archive(path := self._path(given)):
            return read_array(path, port, partial(shapes, port))
        if port.name not in (arrays := load_user_file(path)):
            raise ConfigError(f"{path} has no array named '{port.name}'.")
        return arrays[port.name]

    def _test_data(self, folder: Path, kind: str) -> Tensors:
        """Matches the files by name if the model has all their names, and else by number."""
        paths, names = numbered(folder, kind), [port.name for port in self._ports[kind]]
        if not paths:
            raise ConfigError(f"{folder} is ONNX test data with no {kind}_0.pb.")
        self.files += paths.values()
        found = {number: read_proto(path) for number, path in paths.items()}
        if len(named := dict(found.values())) == len(found) and named.keys() <= set(names):
            return named
        if max(paths) >= len(names):
            raise ConfigError(f"{paths[max(paths)]}: the model has only {len(names)} {kind}(s).")
        return {names[number]: array for number, (_, array) in found.items()}

    def _input_shapes(self, port: Port) -> list[Dims]:
        """Never taken from a file's size, since float64 would then pass for twice the batch."""
        if port.dims is not None and all(isinstance(dim, int) for dim in port.dims):
            return [port.dims]
        found = []
        for shapes in shape_points(self._shapes).values():
            profiles = resolve(self._ports["input"], shapes, [self.fixed], partly=True)
            if port.name not in profiles:
                raise ConfigError(
                    f"A raw file has no shape, and the model leaves that of '{port.name}' open. "
                    "Add it under `shapes:`, or use a .npy file."
                )
            found.append(tuple(profiles[port.name]["opt"]))
        return list(dict.fromkeys(found))

    def _output_shapes(self, sample: Tensors, port: Port) -> list[Dims]:
        sizes = {
            dim: size
            for one in self._ports["input"]
            for dim, size in zip(one.dims or (), sample[one.name].shape, strict=False)
            if isinstance(dim, str) and dim != "?"
        }
        dims = [sizes.get(dim, dim) if isinstance(dim, str) else dim for dim in port.dims or ()]
        if port.dims is None or sum(isinstance(dim, str) for dim in dims) > 1:
            shape = "open" if port.dims is None else f"at {written(dims)}"
            raise ConfigError(
                f"A raw file has no shape, and the model leaves output '{port.name}' {shape}. "
                "Use a .npy file."
            )
        return [dims]

    def _path(self, name: str) -> Path:
        self.files.append(path := Path(name).expanduser())
        return path


def _label(entry: Entry) -> str:
    return entry if isinstance(entry, str) else f"The sample of {', '.join(entry) or 'nothing'}"


def _typed(where: str, arrays: dict[str, Any], ports: Sequence[Port]) -> Tensors:
    """The arrays in the types that the model takes. Only floats may be rounded on the way."""
    dtypes = {port.name: dtype_named(port.dtype) for port in ports}
    check_names(where, list(arrays), list(dtypes), "input")
    typed = {}
    for name, given in arrays.items():
        dtype = dtypes[name]
        fault = f"{where}: the values of '{name}' do not fit its type, {dtype.name}"
        try:
            array = _read_as(given, dtype)
            with np.errstate(all="ignore"):
                typed[name] = array.astype(dtype, order="C")
                if "float" in dtype.name:
                    fits = np.array_equal(np.isfinite(typed[name]), np.isfinite(array))
                else:
                    fits = dtype.kind == "U" or np.array_equal(typed[name], array)
        except (TypeError, ValueError, OverflowError) as error:
            raise ConfigError(f"{fault}: {error}") from error
        if not fits:
            raise ConfigError(f"{fault}.")
    return typed


def _read_as(given: Any, dtype: np.dtype[Any]) -> Array:
    """An array of what is meant, where numpy, YAML or --config has lost the type."""
    array = np.asarray(given)
    if array.dtype == object:
        raise TypeError("a value is empty, too large, or neither a number nor text")
    if array.dtype.type is np.void:  # numpy saves bfloat16 and the like as bare bytes
        if array.itemsize != dtype.itemsize:
            raise TypeError(f"it has {array.itemsize} bytes of no known type to a value")
        return array.view(dtype)
    if dtype.kind == "U":
        if any(isinstance(item, bool) for item in np.asarray(given, object).flat):
            raise TypeError("YAML reads on, off, yes and no as true or false. Put them in quotes")
        return array.astype(str)
    if array.dtype.kind == "U":
        return np.array([_number(text) for text in array.flat]).reshape(array.shape)
    return array


def _number(text: str) -> int | float:
    """Whole numbers stay whole, since a float has too few digits for an int64."""
    if text.lower() in _TRUTHS:
        return _TRUTHS[text.lower()]
    return int(text) if text.lstrip("+-").isdecimal() and len(text) < 20 else float(str(text))
