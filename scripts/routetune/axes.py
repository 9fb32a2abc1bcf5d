"""Multiplies a config's lists of models and of sizes into the configs of named studies."""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import product
from pathlib import PurePosixPath
from typing import Any

from routetune.backends import AUTO, BACKENDS, model_of
from routetune.errors import ConfigError
from routetune.files import Json
from routetune.validation import checked

MOST_STUDIES = 500
_AXIS = re.compile(r"(pow2)?\s*\[([^\[\]]*)\]")
_NUMBER = r"\s*([0-9]{1,12})\s*"
_RANGE = re.compile(rf"{_NUMBER}:{_NUMBER}(?::{_NUMBER})?")


def studies(config: Json) -> list[Json]:
    """Each is checked, and has a name."""
    if not isinstance(listed := config.get("backend"), list):
        return _on_one_backend(config)
    each = [_on_one_backend(config | {"backend": name}) for name in listed]
    if len({*listed} - {AUTO, None}) < max(len(listed), 1):
        raise ConfigError(
            "A list under backend must name each back end once, and cannot have auto."
        )
    if len({BACKENDS[name].needs_gpu for name in listed}) > 1:
        raise ConfigError(
            "Back ends compete on one device, so list only a GPU's or only the CPU's."
        )
    if len(each) == 1:
        return each[0]
    return [
        one | {"name": f"{one['name']}-{safe_name(one['backend'])}", "contest": one["name"]}
        for entrants in zip(*each, strict=True)
        for one in entrants
    ]


def _on_one_backend(config: Json) -> list[Json]:
    models = [checked(one) for one in _models(config)]
    bases = _names(models, config.get("name") if len(models) > 1 else None)
    found = []
    for model, base in zip(models, bases, strict=True):
        points = shape_points(model.get("shapes", {}))
        if "mix" in model and (len(points) < 2 or len(model["mix"]) != len(points)):
            raise ConfigError(
                f"mix needs a weight for each shape, and has {len(model['mix'])} for "
                f'{len(points)}. An example: shapes: {{x: "[1,8]x3x224x224"}}, mix: [0.9, 0.1]'
            )
        if "mix" in model or list(points) == [""]:
            found.append(model | {"name": base})
        else:
            found += [
                model | {"name": f"{base}-{label}", "shapes": shapes, "fit_inputs": True}
                for label, shapes in points.items()
            ]
        check_count(len(found))
    return found


def check_count(count: int) -> None:
    if count > MOST_STUDIES:
        raise ConfigError(f"The lists multiply to over {MOST_STUDIES} studies or shapes. Cut them.")


def shape_points(shapes: Json) -> dict[str, Json]:
    """Plain shapes by their label, which is empty if there are no lists.

    A list that several inputs have is one axis, so that ids and their mask go together.
    """
    axes: dict[tuple[tuple[int, ...], int], None] = {}

    def settled(name: str, given: Any, pick: Callable[[Any], int]) -> Any:
        if isinstance(given, dict):
            return {bound: settled(name, shape, pick) for bound, shape in given.items()}
        dims, seen = _dimensions(given), Counter[tuple[int, ...]]()
        for at, dim in enumerate(dims):
            if sizes := _sizes(name, dim):
                seen[sizes] += 1
                dims[at] = str(pick((sizes, seen[sizes])))
        return "x".join(dims) if seen else given

    for name, given in shapes.items():
        settled(name, given, lambda axis: axes.setdefault(axis) or 0)
    if not axes:
        return {"": shapes}
    check_count(math.prod(len(sizes) for sizes, _ in axes))
    points = []
    for sizes in product(*(sizes for sizes, _ in axes)):
        pick = dict(zip(axes, sizes, strict=True)).__getitem__
        points.append({name: settled(name, given, pick) for name, given in shapes.items()})
    first = next(name for name in shapes if points[0][name] != shapes[name])
    labels = [point[first] for point in points]
    if not all(isinstance(label, str) for label in labels) or len(set(labels)) < len(labels):
        labels = ["-".join(map(str, sizes)) for sizes in product(*(sizes for sizes, _ in axes))]
    return dict(zip(map(safe_name, labels), points, strict=True))


def safe_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9._-]+", "_", text).lstrip("._-")[:100]


def _dimensions(given: Any) -> list[str]:
    """Empty for text such as [1, 128], whose brackets hold a whole shape."""
    if isinstance(given, list):
        return [f"[{','.join(map(str, d))}]" if isinstance(d, list) else str(d) for d in given]
    dims = [dim.strip() for dim in re.split(r"[xX\u00d7]", str(given))]
    return dims if len(dims) > 1 or re.search(":|pow2", dims[0]) else []


def _sizes(name: str, dim: str) -> tuple[int, ...]:
    """Empty for a dimension that is no list."""
    if not (axis := _AXIS.fullmatch(dim)):
        return ()
    sizes: Sequence[int] = ()
    if span := _RANGE.fullmatch(axis[2]):
        step = int(span[3] or 1)
        sizes = range(int(span[1]), int(span[2]) + 1, step) if step else ()
    elif all(re.fullmatch(_NUMBER, item) for item in axis[2].split(",")):
        sizes = [int(item) for item in axis[2].split(",")]
    check_count(len(sizes))
    if not sizes or len(set(sizes)) < len(sizes) or (axis[1] and max(sizes) > 39):
        raise ConfigError(
            f"shapes.{name}: '{dim}' is not a list of different sizes such as [1,8,32], a range "
            "such as [2:10:2], or exponents of two such as pow2[0:5]."
        )
    return tuple(2**size if axis[1] else size for size in sizes)


def _models(config: Json) -> list[Json]:
    """An entry of the list is a model, or the keys that differ for one."""
    listed = config.get("model")
    if not isinstance(listed, list):
        return [config]
    if not listed:
        raise ConfigError("model is an empty list.")
    check_count(len(listed))
    shared = {k: v for k, v in config.items() if k != "model" and (k != "name" or len(listed) < 2)}
    return [shared | (entry if isinstance(entry, dict) else {"model": entry}) for entry in listed]


def _names(configs: Sequence[Json], prefix: str | None) -> list[str]:
    """Files of one name are told apart by their folders."""
    paths = [_path(config) for config in configs]
    stems = Counter(path.name for path in paths)
    names = []
    for config, path in zip(configs, paths, strict=True):
        words = [prefix, path.parent.name if stems[path.name] > 1 else "", path.name]
        names.append(config.get("name") or safe_name("-".join(map(str, filter(None, words)))))
    return [name or "model" for name in names]


def _path(config: Json) -> PurePosixPath:
    """The back end's name for the model, the Hub repository's, or its path without the suffix."""
    model, name, _ = model_of(config)
    if name or not model:
        return PurePosixPath(safe_name(name or "model"))
    hub = re.match(r"hf://([^/]+/[^/@]+)", model)
    return PurePosixPath(hub[1]) if hub else PurePosixPath(model).parent / PurePosixPath(model).stem
