"""Finds, fits or generates the samples for one set of shapes, and joins those of a mix."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import onnx
import psutil

from routetune.errors import ConfigError
from routetune.files import Json
from routetune.model.generate import Generator
from routetune.model.graph import Port
from routetune.model.resizing import resized
from routetune.model.shapes import BOUNDS, Profile, between, resolve, written
from routetune.model.tensors import Array, Tensors

_GENERATED_SAMPLES = 3
_FEWEST_BATCHES = 8


class Scene(NamedTuple):
    profiles: dict[str, Profile]
    samples: list[Tensors]  # for the accuracy check
    timed: Tensors


def scene_at(
    model: onnx.ModelProto,
    ports: Sequence[Port],
    shapes: Json,
    real: list[Tensors],
    inline: Tensors,
    fit: bool,
) -> Scene:
    """With `fit`, the real samples serve other shapes too, and need not all be within these."""
    if fit and real:
        settled = resolve(ports, shapes, [inline], partly=True)
        settled |= _batched_alike(ports, settled, real[0])
        _check_size(settled)
        real = _fitted(real, {n: p for n, p in settled.items() if p["opt"] and n not in inline})
    profiles = resolve(ports, shapes, real or [inline])
    _check_size(profiles)

    def generated(bound: str, seed: int) -> Tensors:
        return Generator(model, ports).sample(_at(profiles, bound), inline, seed)

    samples = real or [generated("opt", seed) for seed in range(_GENERATED_SAMPLES)]
    for bound in () if real else ("min", "max"):
        if any(profile[bound] != profile["opt"] for profile in profiles.values()):
            samples.append(generated(bound, len(samples)))
    usual = _at(profiles, "opt")
    timed = next((s for s in samples if _has(s, usual)), None) or resized(samples, usual, 1)[0]
    return Scene(profiles, samples, timed)


def of_declared_shapes(
    profiles: Mapping[str, Profile], samples: Sequence[Tensors]
) -> list[Tensors]:
    """The first sample at each of min, opt and max, where there is one."""
    found = (next((s for s in samples if _has(s, _at(profiles, b))), None) for b in BOUNDS)
    return list(filter(None, found))


def at_declared_shapes(scene: Scene, samples: Sequence[Tensors], most: int) -> list[Tensors]:
    """Up to `most` at each of min, opt and max that none of the samples has."""
    made: list[Tensors] = []
    for shapes in (_at(scene.profiles, bound) for bound in BOUNDS):
        if not any(_has(sample, shapes) for sample in (*samples, *made)):
            rows = [s for s in samples if all(_is_row(s[n], shape) for n, shape in shapes.items())]
            made += resized(rows or samples, shapes, most)
    return made


def _at(profiles: Mapping[str, Profile], bound: str) -> dict[str, list[int]]:
    return {name: profile[bound] for name, profile in profiles.items()}


def _has(sample: Tensors, shapes: Mapping[str, list[int]]) -> bool:
    return all(list(sample[name].shape) == shape for name, shape in shapes.items())


def mixed(scenes: Sequence[Scene], weights: Sequence[float]) -> Scene:
    """One engine spans them all, and is built for the one with the most weight."""
    main = scenes[weights.index(max(weights))]
    profiles = {
        name: {
            "min": np.min([scene.profiles[name]["min"] for scene in scenes], axis=0).tolist(),
            "opt": profile["opt"],
            "max": np.max([scene.profiles[name]["max"] for scene in scenes], axis=0).tolist(),
        }
        for name, profile in main.profiles.items()
    }
    samples = {id(sample): sample for scene in scenes for sample in scene.samples}
    return Scene(profiles, list(samples.values()), main.timed)


def _batched_alike(
    ports: Sequence[Port], settled: Mapping[str, Profile], sample: Tensors
) -> dict[str, Profile]:
    """An input that shares only its first dimension with a settled one keeps its other sizes."""
    first = {p.name: p.dims[0] for p in ports if p.dims and p.dims[0] != "?"}
    known = {symbol: settled[name] for name, symbol in first.items() if name in settled}
    return {
        name: {bound: [shape[0], *sample[name].shape[1:]] for bound, shape in known[symbol].items()}
        for name, symbol in first.items()
        if name not in settled and symbol in known
    }


def _fitted(samples: list[Tensors], profiles: Mapping[str, Profile]) -> list[Tensors]:
    """Those within the shapes or, if there are none, batches that are made of the samples."""
    wanted = profiles.items()
    if within := [s for s in samples if all(between(list(s[n].shape), p) for n, p in wanted)]:
        return within
    rows = [s for s in samples if all(_is_row(s[name], p["opt"]) for name, p in wanted)]
    if not rows:
        shapes = ", ".join(f"'{name}' at {written(profile['opt'])}" for name, profile in wanted)
        raise ConfigError(
            f"No file of inputs has {shapes}, or differs in the first dimension alone."
        )
    # No two share a row, or calibration would see them all and their losses would not vary.
    size = max(profile["opt"][0] for _, profile in wanted) or 1
    count = max(min(len(rows), _FEWEST_BATCHES), len(rows) // size)
    return [
        rows[at] | {name: _stacked(rows[at::count], name, p["opt"]) for name, p in wanted}
        for at in range(count)
    ]


def _is_row(array: Array, shape: list[int]) -> bool:
    return array.ndim == len(shape) and list(array.shape[1:]) == shape[1:] and len(array) > 0


def _stacked(samples: Sequence[Tensors], name: str, shape: list[int]) -> Array:
    return np.resize(np.concatenate([sample[name] for sample in samples[: shape[0] or 1]]), shape)


def _check_size(profiles: Mapping[str, Profile]) -> None:
    memory = psutil.virtual_memory().total
    for name, profile in profiles.items():
        # The samples are held together, and generated in double precision.
        if math.prod(size or 1 for size in profile["max"]) * 8 * (_GENERATED_SAMPLES + 1) > memory:
            raise ConfigError(
                f"Input '{name}' at {written(profile['max'])} is too large for this machine's "
                f"{memory / 2**30:.0f} GiB of memory."
            )
