"""Turns the config's model, shapes and inputs into a case, or says what is wrong with them."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx

from routetune.axes import shape_points
from routetune.config import Settings
from routetune.errors import ConfigError
from routetune.files import digest, file_digest
from routetune.model import tensors
from routetune.model.case import Case
from routetune.model.graph import Port, dtype_name, inputs_of, nodes_of, outputs_of, weights_of
from routetune.model.parts.weights import anchor
from routetune.model.scenes import mixed, scene_at
from routetune.model.shapes import check_names
from routetune.model.source import read_model
from routetune.model.tensors import Array, Tensors, dtype_named


def prepare_case(settings: Settings, folder: Path) -> tuple[Case, onnx.ModelProto]:
    """The model comes without its external weights, and anchored to them."""
    model, files = read_model(str(settings.model))
    ports, outputs = inputs_of(model), outputs_of(model)
    inline = _typed("values", settings.values, ports)
    real = [_real_sample(Path(path).expanduser(), ports, inline) for path in settings.inputs]
    references = [_reference(Path(path).expanduser(), outputs) for path in settings.references]
    fit = settings.fit_inputs or bool(settings.mix)
    points = shape_points(settings.shapes)
    scenes = [scene_at(model, shapes, real, inline, fit) for shapes in points.values()]
    weights = [weight / sum(settings.mix) for weight in settings.mix]
    profiles, samples, timed = mixed(scenes, weights) if weights else scenes[0]
    if references:
        given = {id(sample): answer for sample, answer in zip(real, references, strict=True)}
        if not all(id(sample) in given for sample in samples):
            raise ConfigError("With references, each shape needs files of inputs of its own.")
        references = [given[id(sample)] for sample in samples]

    def saved(kind: str, group: Sequence[Tensors]) -> list[str]:
        paths = [folder.absolute() / f"{kind}-{number}.npz" for number in range(len(group))]
        for path, arrays in zip(paths, group, strict=True):
            tensors.save(path, arrays)
        return [str(path) for path in paths]

    contents = [[_digest(arrays) for arrays in group] for group in (samples, [timed], references)]
    each = [scene.timed for scene in scenes] if weights else []
    rows = zip(points, weights, saved("mixed", each), strict=False)
    if weights:
        contents.append([*map(_digest, each), *map(str, weights)])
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
        mix=[{"label": label, "weight": weight, "timed": path} for label, weight, path in rows],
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
