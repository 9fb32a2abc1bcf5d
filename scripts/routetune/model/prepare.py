"""Turns the config's model, shapes and inputs into a case, or says what is wrong with them."""

import hashlib
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import onnx

from routetune.axes import shape_points
from routetune.config import Settings
from routetune.errors import ConfigError
from routetune.files import digest, file_digest
from routetune.model import tensors
from routetune.model.case import Case
from routetune.model.evaluation import Scoring
from routetune.model.generate import Generator
from routetune.model.graph import (
    dtype_name,
    inputs_of,
    nodes_of,
    optional_inputs,
    outputs_of,
    random_nodes,
    subgraphs_of,
    weights_of,
)
from routetune.model.kv_cache import Decoder
from routetune.model.padding import padded_outputs
from routetune.model.parts.flow import HEAVY, Flow, inlined, made_by
from routetune.model.parts.running import Cpu
from routetune.model.parts.weights import anchor, default_values, save
from routetune.model.sample_sets import mixed, sample_set, split
from routetune.model.samples import Samples
from routetune.model.shapes import check_names, written
from routetune.model.source import read_model
from routetune.model.tensors import Tensors


def prepare_case(
    settings: Settings, folder: Path, runtime_plugins: bool = False
) -> tuple[Case, onnx.ModelProto]:
    """The model comes without its external weights, and anchored to them."""
    model, files = read_model(str(settings.model))
    folder, plugins = folder.absolute(), [_plugin(plugin) for plugin in settings.plugins]
    model = inlined(written_so := anchor(model, files[0].parent))
    ports, outputs = [*inputs_of(model), *optional_inputs(model)], outputs_of(model)
    check_names("accuracy.ignore", settings.accuracy.ignore, [p.name for p in outputs], "output")
    cpu = Cpu(folder, plugins if runtime_plugins else (), settings.threads)
    decoder = Decoder(ports, outputs, lambda: cpu.open_file(files[0]))
    read = Samples(settings, ports, outputs, default_values(model), decoder)
    unlisted = _unlist_weights(model, {port.name for port in ports})
    random = sorted({node.op_type for node in random_nodes(model)})
    if seeded := bool(random and settings.accuracy.seed is not None):
        _seed(model, settings.accuracy.seed or 0)
    changed = seeded or unlisted or model is not written_so
    built_from, flow = save(model, folder / "prepared.onnx") if changed else files, Flow(model)
    types = {port.name: port.dtype for port in ports}
    scoring = Scoring(
        settings, built_from[0], plugins if runtime_plugins else [], types, read.fixed
    )

    real, fit = read.real or scoring.samples, settings.fit_inputs or bool(settings.mix)
    points = shape_points(settings.shapes)
    sets = [sample_set(model, ports, shapes, real, read.fixed, fit) for shapes in points.values()]
    weights = [weight / sum(settings.mix) for weight in settings.mix]
    whole = mixed(sets, weights) if weights else sets[0]
    references = _references(read, whole.samples)
    made_up = [port.name for port in ports if not real and port.name not in read.fixed]

    groups = (whole.samples, [whole.timed], references)
    contents = [[_digest(arrays) for arrays in group] for group in groups]
    each = [one.timed for one in sets] if weights else []
    contents += [[*map(_digest, each), *map(str, weights)]] if weights else []
    contents += [[f"seed {settings.accuracy.seed}"]] if seeded else []
    # What is drawn for a sample depends on those before it, and so on which are held out.
    contents += [["split"]] if seeded and real else []
    contents += [scoring.identity] if scoring.identity else []
    contents += [["unlisted"]] if unlisted and model.ir_version > 4 else []
    # Stored routes number the parts and operators that were found without these.
    contents += [["reach"]] if model is not written_so or _has_unusual_operators(flow) else []

    def saved(kind: str, group: Iterable[Tensors]) -> list[str]:
        return [str(folder / name) for name in tensors.save_all(folder, kind, group)]

    paths = saved("sample", whole.samples)
    searched, held, few, more = split(sets, whole.samples, contents[0], real, bool(settings.shapes))
    made = saved("made", [*few, *more])
    names = {id(sample): name for sample, name in zip(read.real, read.names, strict=True)}
    labels = {
        f"sample-{at}": f"sample {at} ({names[id(sample)]})"
        for at, sample in enumerate(whole.samples)
        if names.get(id(sample))
    }
    labels |= {f"made-{at}": _shapes(sample) for at, sample in enumerate([*few, *more])}
    rows = zip(points, weights, saved("mixed", each), strict=False)
    learned = {name for at in flow.trunk for name in made_by(flow.nodes[at])}
    case = Case(
        model_files=[str(path) for path in built_from],
        plugins=plugins,
        inputs=types,
        outputs={port.name: port.dtype for port in outputs},
        profiles=whole.profiles,
        samples=[*(paths[at] for at in searched), *made[: len(few)]],
        timed=saved("timed", [whole.timed])[0],
        references=saved("given", references),
        operators=sorted({node.op_type for node in nodes_of(model)}),
        weight_types=sorted({dtype_name(weight.data_type) for weight in weights_of(model)}),
        digest=digest([[file_digest(path) for path in files], whole.profiles, contents]),
        held_out=[*made[len(few) :], *(paths[at] for at in held)],
        labels=labels,
        padded=padded_outputs(ports, outputs),
        fixed=saved("fixed", [read.fixed])[0],
        score=scoring.score,
        mix=[{"label": label, "weight": weight, "timed": path} for label, weight, path in rows],
        sources=list(dict.fromkeys(map(str, [*files, *read.files, *scoring.files]))),
        made_up=made_up,
        steering=list(filter(Generator(model, ports).steers, made_up)),
        random=random,
        unanswered=[
            p.name for p in outputs if references and all(p.name not in r for r in references)
        ],
        learned=[port.name for port in outputs if port.name in learned],
        unlisted=unlisted,
    )
    return case, model


def _has_unusual_operators(flow: Flow) -> bool:
    bodies = (body for node in nodes_of(flow.model) for body in subgraphs_of(node))
    unusual = flow.weights_first or not all(flow.nodes[at].output[0] for at in flow.heavy)
    inner = any(node.op_type in HEAVY for body in bodies for node in body.node)
    return bool(unusual) or inner or len(flow.types) > len(flow.onnx_types)


def _references(read: Samples, samples: Sequence[Tensors]) -> list[Tensors]:
    given = dict(zip(map(id, read.real), read.references, strict=False))
    if given and not all(id(sample) in given for sample in samples):
        raise ConfigError("With references, each shape needs files of inputs of its own.")
    return [given[id(sample)] for sample in samples] if given else []


def _shapes(sample: Tensors) -> str:
    shapes = ", ".join(f"'{name}' at {written(array.shape)}" for name, array in sample.items())
    return f"a sample that was made from yours, with {shapes}"


def _unlist_weights(model: onnx.ModelProto, inputs: set[str]) -> int:
    """Old exporters list every weight as an input too. Gives how many are no longer listed.

    ONNX Runtime could not fold or convert such a weight, or would keep an input that is not read.
    """
    weights = [value for value in model.graph.input if value.name not in inputs]
    for value in weights:
        model.graph.input.remove(value)
    if weights:
        model.ir_version = max(model.ir_version, 4)
    return len(weights)


def _seed(model: onnx.ModelProto, number: int) -> None:
    """Gives each random operator a seed of its own, which a float32 attribute holds exactly."""
    random = np.random.default_rng(number)
    for node in random_nodes(model):
        for attribute in [one for one in node.attribute if one.name == "seed"]:
            node.attribute.remove(attribute)
        value = int(random.integers(1, 2**24))
        typed = value if node.op_type == "Dropout" else float(value)
        node.attribute.append(onnx.helper.make_attribute("seed", typed))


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
