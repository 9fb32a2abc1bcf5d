"""Turns the config's model, shapes and inputs into a case, or says what is wrong with them."""

import hashlib
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import psutil

from routetune.config import Settings
from routetune.errors import ConfigError
from routetune.files import digest, file_digest
from routetune.model import tensors
from routetune.model.case import Case
from routetune.model.generate import Generator
from routetune.model.graph import Port, dtype_name, inputs_of, nodes_of, outputs_of, weights_of
from routetune.model.parts.weights import anchor
from routetune.model.shapes import Profile, check_names, resolve, written
from routetune.model.source import read_model
from routetune.model.tensors import Array, Tensors, dtype_named

_GENERATED_SAMPLES = 3


def prepare_case(settings: Settings, folder: Path) -> tuple[Case, onnx.ModelProto]:
    """The model comes without its external weights, and anchored to them."""
    model, files = read_model(str(settings.model))
    ports, outputs = inputs_of(model), outputs_of(model)
    inline = _typed("values", settings.values, ports)
    real = [_real_sample(Path(path).expanduser(), ports, inline) for path in settings.inputs]
    profiles = resolve(ports, settings.shapes, real or [inline])
    _check_size(ports, profiles)

    def generated(bound: str, seed: int) -> Tensors:
        shapes = {name: profile[bound] for name, profile in profiles.items()}
        return Generator(model, ports).sample(shapes, inline, seed)

    samples = real or [generated("opt", seed) for seed in range(_GENERATED_SAMPLES)]
    for bound in () if real else ("min", "max"):
        if any(profile[bound] != profile["opt"] for profile in profiles.values()):
            samples.append(generated(bound, len(samples)))
    usual = [s for s in samples if all(list(s[n].shape) == p["opt"] for n, p in profiles.items())]
    timed = usual[0] if usual else generated("opt", 0)
    references = [_reference(Path(path).expanduser(), outputs) for path in settings.references]

    def saved(kind: str, group: Sequence[Tensors]) -> list[str]:
        paths = [folder.absolute() / f"{kind}-{number}.npz" for number in range(len(group))]
        for path, arrays in zip(paths, group, strict=True):
            tensors.save(path, arrays)
        return [str(path) for path in paths]

    contents = [[_digest(arrays) for arrays in group] for group in (samples, [timed], references)]
    case = Case(
        model_files=[str(path) for path in files],
        plugins=[_plugin(plugin) for plugin in settings.plugins],
        inputs={port.name: port.dtype for port in ports},
        outputs={port.name: port.dtype for port in outputs},
        profiles=profiles,
        samples=saved("sample", samples),
        timed=saved("timed", [timed])[0],
        references=saved("given", references),
        operators=sorted({node.op_type for node in nodes_of(model)}),
        weight_types=sorted({dtype_name(weight.data_type) for weight in weights_of(model)}),
        digest=digest([[file_digest(path) for path in files], profiles, contents]),
    )
    return case, anchor(model, files[0].parent)


def _real_sample(path: Path, ports: Sequence[Port], inline: Tensors) -> Tensors:
    sample = _typed(str(path), tensors.load_user_file(path), ports) | inline
    for port in ports:
        if port.name not in sample:
            raise ConfigError(f"{path} has no array for the input '{port.name}'.")
    return {port.name: sample[port.name] for port in ports}


def _reference(path: Path, outputs: Sequence[Port]) -> Tensors:
    arrays = tensors.load_user_file(path)
    check_names(str(path), list(arrays), [port.name for port in outputs], "output")
    if not arrays:
        raise ConfigError(f"{path} holds no array.")
    return arrays


def _typed(where: str, arrays: dict[str, Array], ports: Sequence[Port]) -> Tensors:
    """The arrays in the types that the model takes. Only floats may be rounded on the way."""
    dtypes = {port.name: dtype_named(port.dtype) for port in ports}
    check_names(where, list(arrays), list(dtypes), "input")
    typed = {}
    for name, given in arrays.items():
        dtype = dtypes[name]
        fault = ConfigError(f"{where}: the values of '{name}' do not fit its type, {dtype.name}.")
        try:
            array = np.asarray(given)
            if array.dtype.kind == "V" and array.itemsize == dtype.itemsize:
                array = array.view(dtype)  # numpy saves bfloat16 and the like as bare bytes
            if array.dtype.kind == "U" and dtype.kind != "U":
                array = array.astype(np.float64)
            with np.errstate(all="ignore"):
                typed[name] = array.astype(dtype, order="C")
                if "float" in dtype.name:
                    fits = np.array_equal(np.isfinite(typed[name]), np.isfinite(array))
                else:
                    fits = dtype.kind == "U" or np.array_equal(typed[name], array)
        except (TypeError, ValueError, OverflowError) as error:
            raise fault from error
        if not fits:
            raise fault
    return typed


def _check_size(ports: Sequence[Port], profiles: dict[str, Profile]) -> None:
    memory = psutil.virtual_memory().total
    for port in ports:
        largest = profiles[port.name]["max"]
        # The samples are held together, and generated in double precision.
        if math.prod(largest) * 8 * (_GENERATED_SAMPLES + 1) > memory:
            raise ConfigError(
                f"Input '{port.name}' at {written(largest)} is too large for this machine's "
                f"{memory / 2**30:.0f} GiB of memory."
            )


def _plugin(name: str) -> str:
    path = Path(name).expanduser()
    if not path.is_file():
        raise ConfigError(f"plugins: {name} is not a file.")
    return str(path.absolute())


def _digest(arrays: Tensors) -> str:
    return digest(
        {
            name: [array.dtype.name, array.shape, hashlib.sha256(array.tobytes()).hexdigest()]
            for name, array in arrays.items()
        }
    )
