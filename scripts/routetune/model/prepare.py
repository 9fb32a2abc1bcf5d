"""Turns the config's model, shapes and inputs into a case, or says what is wrong with them."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import onnx

from routetune.axes import shape_points
from routetune.config import Settings
from routetune.errors import ConfigError
from routetune.files import digest, file_digest
from routetune.model import chance, tensors
from routetune.model.case import Case
from routetune.model.generate import Generator
from routetune.model.graph import dtype_name, inputs_of, nodes_of, outputs_of, weights_of
from routetune.model.parts.flow import frame_of
from routetune.model.parts.weights import anchor, save
from routetune.model.samples import Samples
from routetune.model.scenes import mixed, scene_at
from routetune.model.shapes import check_names
from routetune.model.source import read_model
from routetune.model.tensors import Tensors


def prepare_case(settings: Settings, folder: Path) -> tuple[Case, onnx.ModelProto]:
    """The model comes without its external weights, and anchored to them."""
    model, files = read_model(str(settings.model))
    ports, outputs = inputs_of(model), outputs_of(model)
    check_names("accuracy.ignore", settings.accuracy.ignore, [p.name for p in outputs], "output")
    read = Samples(settings, ports, outputs)
    inline, real, references = read.inline, read.real, read.references
    fit = settings.fit_inputs or bool(settings.mix)
    points = shape_points(settings.shapes)
    scenes = [scene_at(model, shapes, real, inline, fit) for shapes in points.values()]
    weights = [weight / sum(settings.mix) for weight in settings.mix]
    profiles, samples, timed, generated = mixed(scenes, weights) if weights else scenes[0]
    if references:
        given = {id(sample): answer for sample, answer in zip(real, references, strict=True)}
        if not all(id(sample) in given for sample in samples):
            raise ConfigError("With references, each shape needs files of inputs of its own.")
        references = [given[id(sample)] for sample in samples]

    def saved(kind: str, group: Sequence[Tensors]) -> list[str]:
        return [str(folder.absolute() / name) for name in tensors.save_all(folder, kind, group)]

    contents = [[_digest(arrays) for arrays in group] for group in (samples, [timed], references)]
    each = [scene.timed for scene in scenes] if weights else []
    rows = zip(points, weights, saved("mixed", each), strict=False)
    if weights:
        contents.append([*map(_digest, each), *map(str, weights)])
    made_up = [port.name for port in ports if generated and port.name not in inline]
    anchor(model, files[0].parent)
    random = sorted({node.op_type for node in chance.random_nodes(model)})
    edited = _unlist_weights(model)
    if random and (seed := settings.accuracy.seed) is not None:
        chance.seed(model, seed)
        contents.append([f"seed {seed}"])
        edited = True
    built_from = save(model, folder.absolute() / "prepared.onnx") if edited else files
    case = Case(
        model_files=[str(path) for path in built_from],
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
        sources=list(dict.fromkeys(map(str, [*files, *read.files]))),
        made_up=made_up,
        steering=list(filter(Generator(model, ports).steers, made_up)),
        random=random,
        unanswered=[
            port.name
            for port in outputs
            if references and not any(port.name in r for r in references)
        ],
    )
    return case, model


def _unlist_weights(model: onnx.ModelProto) -> bool:
    """Before IR version 4 every weight is an input too. Says whether the model had any such.

    ONNX Runtime would fold one away and keep its input, which nobody could then feed.
    """
    if model.ir_version >= 4 or not model.graph.initializer:
        return False
    frame = frame_of(model)
    model.ir_version = frame.ir_version
    del model.graph.input[:]
    model.graph.input.extend(frame.graph.input)
    return True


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
