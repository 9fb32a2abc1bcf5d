"""Checks a study's config against the common keys and those of the back ends."""

import json
import math
import re
from contextlib import suppress
from itertools import starmap
from typing import Any

from routetune.backends import BACKENDS, candidates, names_a_model
from routetune.errors import ConfigError
from routetune.files import Json
from routetune.measure.settings import Accuracy, check_threshold
from routetune.schemas import problem, schema
from routetune.search import SEARCHES

_NAMES = ("backend", "search")  # which are text, but are never called null
_UNQUOTED = "YAML reads on, off, yes and no as true or false. Put the word in quotes."
_FOLDED_COMMENT = re.compile(r"[^#\n]*#\s*[^-\s][^\n]*\s-[\w:.]+=[^\n]*")


def checked(config: Json) -> Json:
    """The config with each value in the type that its key takes. Refuses a faulty one."""
    config = {k: v for k, v in config.items() if k not in _NAMES or not _is_empty(v, {})}
    # Another back end's keys pass too, since the models of a list share a config.
    own: Json = {}
    for _, plugin in (*BACKENDS.loadable(), *candidates(config).items()):
        own |= plugin.keys
        config = plugin.normalized(config) if config.keys() & plugin.keys else config
    rules = schema("config") | {"properties": own | schema("config")["properties"]}
    if isinstance(config.get("routes"), list):
        config = config | {"routes": "\n".join(map(str, config["routes"]))}
    if isinstance(config.get("routes"), dict):
        config = config | {"routes": "\n".join(starmap(_term, config["routes"].items()))}
    tidy: Json = _typed(config, rules)
    if fault := problem(rules, tidy):
        # An unknown key may belong to a back end that does not load.
        causes = BACKENDS.faults.values() if tidy.keys() - rules["properties"] else ()
        raise ConfigError(" ".join(["The config is not valid.", fault, *causes]))
    for key, value in tidy.items():
        try:
            json.dumps(value, allow_nan=False)
        except (TypeError, ValueError) as error:
            raise ConfigError(f"{key} may hold only text and finite numbers: {error}.") from error
    if _FOLDED_COMMENT.fullmatch(tidy.get("routes", "").strip()):
        raise ConfigError(
            "routes is one line, so its # comment hides the knobs after it. "
            "Write `routes: |` to keep the line breaks, or remove the comment."
        )
    if "search" in tidy:
        SEARCHES.package(tidy["search"])
    if not names_a_model(tidy):
        raise ConfigError("The config names no model. Add a line such as `model: model.onnx`.")
    accuracy = tidy.get("accuracy", {})
    if "model" not in tidy and (keys := {"evaluate", "ignore", "seed"} & set(accuracy)):
        raise ConfigError(f"accuracy.{min(keys)} is only for an ONNX file under the model key.")
    _check_accuracy(accuracy)
    if "routes" in tidy and "route_file" in tidy:
        raise ConfigError("The config has both routes and route_file. Keep one of them.")
    if "policy" in tidy and tidy.get("mode") != "normal":
        raise ConfigError("policy names a policy to apply, which needs `mode: normal` as well.")
    for attribute in set(tidy.get("require", [])) & set(tidy.get("forbid", [])):
        raise ConfigError(f"{attribute} is under both require and forbid.")
    if tidy.get("references") and not tidy.get("inputs"):
        raise ConfigError("references needs one file for each file of inputs, in the same order.")
    return tidy


def _check_accuracy(given: Json) -> None:
    accuracy = Accuracy(**given)
    check_threshold("accuracy.threshold", accuracy.metric, accuracy.threshold)
    if not accuracy.evaluate:
        return
    if not re.fullmatch(r".+:\w+", accuracy.evaluate):
        raise ConfigError("accuracy.evaluate takes a file and a function, as in score.py:accuracy.")
    if "algorithm" in given:
        raise ConfigError("The config has both accuracy.evaluate and accuracy.algorithm. Keep one.")
    if accuracy.threshold is None:
        raise ConfigError("accuracy.evaluate needs accuracy.threshold, the largest drop in score.")


def _term(knob: object, given: Any) -> str:
    """A knob with its value or list of values, as an expression has it."""
    words = [("off", "on")[v] if isinstance(v, bool) else str(v) for v in _listed(given)]
    return f"{knob}=[{'|'.join(words)}]" if isinstance(given, list) else f"{knob}={words[0]}"


def _typed(value: Any, rules: Json, place: str = "") -> Any:
    """YAML reads 1e-3 as text, as Snakemake does with all that is nested in --config."""
    kind = rules.get("type")
    if kind == "array":
        return [_typed(item, rules.get("items", {}), place) for item in _listed(value)]
    if isinstance(value, dict):
        _check_keys(value, place)
        keys = rules.get("properties", {})
        return {
            str(key): _typed(item, keys.get(key, {}), f"{place}.{key}".lstrip("."))
            for key, item in value.items()
            if key not in keys or not _is_empty(item, keys[key])  # which keeps the default
        }
    textual = kind in ("string", ["string", "object"])
    if isinstance(value, bool):
        if textual:
            raise ConfigError(f"{place} takes text. {_UNQUOTED}")
        return value
    if textual and isinstance(value, int | float):
        return str(value)
    if kind == "boolean" and isinstance(value, str):
        return {"true": True, "false": False}.get(value.lower(), value)
    if kind in ("number", "integer") and isinstance(value, str | int | float):
        with suppress(ValueError, OverflowError):
            number = float(value)
            if math.isfinite(number):
                return int(number) if number.is_integer() else number
        return str(value)
    return value


def _is_empty(value: Any, rules: Json) -> bool:
    """--config leaves YAML's ways to write nothing as text."""
    return value is None or (rules.get("type") != "string" and value in ("", "null", "~"))


def _check_keys(mapping: dict[Any, Any], place: str) -> None:
    for key, item in mapping.items():
        if isinstance(key, bool):
            raise ConfigError(f"{place or 'The config'} has the key {key}. {_UNQUOTED}")
        if str(key).isdecimal() and item in (None, ""):
            raise ConfigError(
                f"{place or 'The config'} has a stray {key}, since a comma ends a value within "
                'braces. Write a shape there as 1x3x224x224, [1,3,224,224] or "1,3,224,224".'
            )


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
