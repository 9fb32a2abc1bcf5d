"""Checks an expression without running a job, as far as the knobs are known."""

import re
from pathlib import Path

from routetune.backends import BACKENDS
from routetune.files import Json, read_json_if_whole, read_user_text
from routetune.flow.freshness import device_of, unchanged_probe
from routetune.space.expression import parse_terms
from routetune.space.knobs import Knob, knobs_of, read_database
from routetune.space.precision import INHERIT, KINDS, ROOT, is_precision, shapes_the_graph
from routetune.study.folders import RunFolder
from routetune.study.records import Request

_OF_THE_SEARCH = ("routes", "route_file", "constraints", "search", "budget", "seed")
_NAME = re.compile(r"(\S+?)=")


def check_expression(request: Request, folder: RunFolder) -> None:
    settings = request.settings
    text = settings.routes or _read(settings.route_file)
    if not text or settings.mode == "normal":
        return
    earlier = read_json_if_whole(folder.settings) or {}
    same = _workload(earlier.get("config", {})) == _workload(request.config)
    named, lowerable = _NAME.findall(text), (*KINDS, INHERIT, "auto")
    if probed := same and unchanged_probe(request, folder):
        knobs = dict(knobs_of(probed.knobs))
        named = [ROOT] * (ROOT in knobs)
    elif saved := _read(settings.knob_file):
        knobs = dict(knobs_of(read_database(saved)))
    else:
        knobs = dict(knobs_of(device.knobs)) if (device := device_of(request)) else {}
    # Only the probe knows a model's parts, or a workload's knobs. Of those, the syntax is checked.
    complete = probed or (knobs and BACKENDS[settings.backend].lists_all_knobs)
    unseen = (name for name in named if not complete or shapes_the_graph(name))
    unknown = {name: Knob(name, "", None, integer=False) for name in unseen}
    precisions = {name: Knob(name, INHERIT, lowerable) for name in named if is_precision(name)}
    parse_terms(text, unknown | knobs | precisions)


def _read(name: str | None) -> str | None:
    """A rule may have yet to make it."""
    path = Path(name or "").expanduser()
    return read_user_text(path) if path.is_file() else None


def _workload(config: Json) -> Json:
    return {key: value for key, value in config.items() if key not in _OF_THE_SEARCH}
