"""Finds, fits or generates the samples at each set of shapes, and holds some out of the search."""

import math
import resource
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from random import Random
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
from routetune.model.tensors import Array, Tensors, dtype_named

_GENERATED_SAMPLES = 3
_FEWEST_BATCHES = 8
_MOST_SEARCHED = 32
_FEWEST_TO_SPLIT = 4
_MADE_TO_CONFIRM = 8  # at each declared shape that no sample has


class SampleSet(NamedTuple):
    profiles: dict[str, Profile]
    samples: list[Tensors]  # for the accuracy check
    timed: Tensors


def sample_set(
    model: onnx.ModelProto,
    ports: Sequence[Port],
    shapes: Json,
    real: list[Tensors],
    inline: Tensors,
    fit: bool,
) -> SampleSet:
    """With `fit`, the real samples serve other shapes too, and need not all be within these."""
    if fit and real:
        settled = resolve(ports, shapes, [inline], partly=True)
        settled |= _batched_alike(ports, settled, real[0])
        _check_size(ports, settled, max(min(len(real), _FEWEST_BATCHES), _GENERATED_SAMPLES))
        real = _fitted(real, {n: p for n, p in settled.items() if p["opt"] and n not in inline})
    profiles = resolve(ports, shapes, real or [inline])
    _check_size(ports, profiles, _GENERATED_SAMPLES)

    def generated(bound: str, seed: int) -> Tensors:
        return Generator(model, ports).sample(_at(profiles, bound), inline, seed)

    samples = real or [generated("opt", seed) for seed in range(_GENERATED_SAMPLES)]
    for bound in () if real else ("min", "max"):
        if any(profile[bound] != profile["opt"] for profile in profiles.values()):
            samples.append(generated(bound, len(samples)))
    usual = _at(profiles, "opt")
    timed = next((s for s in samples if _has(s, usual)), None) or resized(samples, usual, 1)[0]
    return SampleSet(profiles, samples, timed)


def _at(profiles: Mapping[str, Profile], bound: str) -> dict[str, list[int]]:
    return {name: profile[bound] for name, profile in profiles.items()}


def _has(sample: Tensors, shapes: Mapping[str, list[int]]) -> bool:
    return all(list(sample[name].shape) == shape for name, shape in shapes.items())


def mixed(sets: Sequence[SampleSet], weights: Sequence[float]) -> SampleSet:
    """One engine spans them all, and is built for the one with the most weight."""
    main = sets[weights.index(max(weights))]
    profiles = {
        name: {
            "min": np.min([one.profiles[name]["min"] for one in sets], axis=0).tolist(),
            "opt": profile["opt"],
            "max": np.max([one.profiles[name]["max"] for one in sets], axis=0).tolist(),
        }
        for name, profile in main.profiles.items()
    }
    samples = {id(sample): sample for one in sets for sample in one.samples}
    return SampleSet(profiles, list(samples.values()), main.timed)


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


def _check_size(ports: Sequence[Port], profiles: Mapping[str, Profile], samples: int) -> None:
    """Refuses shapes before anything is allocated, since the kernel may kill without a word."""
    needs = {}
    for port in (port for port in ports if port.name in profiles):
        usual, most = (math.prod(n or 1 for n in profiles[port.name][b]) for b in ("opt", "max"))
        # The samples are held together, and values are generated in double precision.
        needs[port.name] = (samples * usual + 2 * most) * dtype_named(
            port.dtype
        ).itemsize + 8 * most
    if (needed := sum(needs.values())) > (free := _free_memory()):
        name = max(needs, key=needs.__getitem__)
        raise ConfigError(
            f"Input '{name}' at {written(profiles[name]['max'])} is too large: the samples need "
            f"{needed / 2**30:,.2f} GiB of memory, and {free / 2**30:,.2f} GiB is available."
        )


def _free_memory() -> int:
    """Within `ulimit -v`, and the limit of a container or a SLURM job."""
    limits = [psutil.virtual_memory().available]
    if (space := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
        limits.append(space - psutil.Process().memory_info().vms)
    with suppress(OSError):
        group = Path(
            "/sys/fs/cgroup" + Path("/proc/self/cgroup").read_text().split(":")[-1].strip()
        )
        files = filter(Path.exists, (one / "memory.max" for one in (group, *group.parents)))
        limits += [int(text) for text in map(Path.read_text, files) if text.strip() != "max"]
    return int(min(limits))


def held_out(digests: Sequence[str], wanted: Collection[int] = ()) -> tuple[list[int], list[int]]:
    """The places of the searched samples and of the others. A copy of a sample is in neither."""
    distinct = sorted({name: at for at, name in reversed(list(enumerate(digests)))}.values())
    if len(distinct) < _FEWEST_TO_SPLIT:
        return distinct, []
    # At random and not in order, since a folder is often sorted by class, length or date.
    Random(0).shuffle(distinct)
    distinct.sort(key=lambda at: at not in wanted)
    count = max(min(math.ceil(len(distinct) / 2), _MOST_SEARCHED), len(wanted))
    return sorted(distinct[:count]), distinct[count:]


def split(
    sets: Sequence[SampleSet],
    samples: Sequence[Tensors],
    digests: Sequence[str],
    real: Sequence[Tensors],
    declared: bool,
) -> tuple[list[int], list[int], list[Tensors], list[Tensors]]:
    """Gives the places of the searched and of the held-out samples, then those made for each.

    `samples` are those of all the sets, and `declared` says whether the config has shapes.
    """
    if not real:
        return list(range(len(samples))), [], [], []
    places, given = {id(sample): at for at, sample in enumerate(samples)}, set(map(id, real))
    # Batches stacked for one shape of a mix have the rows of another's, which must count only once.
    own = [one for one in sets if id(one.samples[0]) in given] or sets[:1]
    counted = list({places[id(sample)]: None for one in own for sample in one.samples})
    bounds = ((one, _at(one.profiles, bound)) for one in own for bound in BOUNDS if declared)
    # The search must see a sample at each of min, opt and max, where there is one.
    ends = (next((s for s in one.samples if _has(s, shapes)), None) for one, shapes in bounds)
    wanted = {places[id(sample)] for sample in ends if sample}
    chosen = held_out(
        [digests[at] for at in counted], {n for n, at in enumerate(counted) if at in wanted}
    )
    searched, held = ([counted[n] for n in group] for group in chosen)

    def made(sources: Sequence[int], most: int) -> list[Tensors]:
        pool = [samples[at] for at in sources]
        each = (_at_declared_shapes(one, pool, most) for one in sets if declared)
        return [sample for found in each for sample in found]

    return searched, held, made(searched, 1), made(counted, _MADE_TO_CONFIRM) if held else []


def _at_declared_shapes(one: SampleSet, samples: Sequence[Tensors], most: int) -> list[Tensors]:
    """Up to `most` at each of min, opt and max that none of the samples has."""
    made: list[Tensors] = []
    for shapes in (_at(one.profiles, bound) for bound in BOUNDS):
        if not any(_has(sample, shapes) for sample in (*samples, *made)):
            rows = [s for s in samples if all(_is_row(s[n], shape) for n, shape in shapes.items())]
            made += resized(rows or samples, shapes, most)
    return made
