"""Settles the expression of a run, from its mode, its config and the knobs that there are."""

import re

from routetune.errors import ConfigError
from routetune.search import SEARCHES
from routetune.space.expression import parse_terms, without_comments
from routetune.space.knobs import Knobs, default_expression, every_value
from routetune.space.precision import ROOT, Layout, is_precision
from routetune.space.route import spell
from routetune.study.policy import Policies
from routetune.study.study import Study

_NEEDS = (
    "which needs real samples under `inputs:` and a limit such as "
    "`accuracy: {algorithm: cos, threshold: 0.01}`."
)
_EVERY_PRECISION = re.compile(rf"(?<!\S){ROOT}=auto(?!\S)")


def settle(study: Study, knobs: Knobs) -> tuple[str, list[str]]:
    """The expression, and the precision knobs in it that are left to routetune."""
    settings, layout, given = study.settings, study.layout, study.prepared.expression
    if settings.mode == "normal":
        expression, steered = _of_policy(study, knobs), list[str]()
    elif given is None and not (
        study.workload.lossy and ROOT in knobs and SEARCHES[settings.search].uses_guide
    ):
        expression, steered = default_expression(knobs, study.workload.lossy), []
    else:
        others = {name: knob for name, knob in knobs.items() if name != ROOT}
        text = f"{default_expression(others, lossy=True)} {ROOT}=auto" if given is None else given
        expression, steered = _expanded(text, knobs, layout)
    for term in parse_terms(expression, knobs):
        lowers = is_precision(term.name) and set(term.values) - {"keep", "inherit"}
        if lowers and not study.workload.lossy:
            raise ConfigError(f"{term.name} lowers the precision, {_NEEDS}")
    return expression, steered


def _expanded(text: str, knobs: Knobs, layout: Layout) -> tuple[str, list[str]]:
    """`-precision=auto` stands for each precision knob that is not named, or under one that is."""
    rest, found = _EVERY_PRECISION.subn("", without_comments(text))
    if not found:
        return text, []
    if ROOT not in knobs:
        raise ConfigError(f"{ROOT}=auto: there is no float32 operator here to lower.")
    named = {term.name for term in parse_terms(rest, knobs)} if rest.strip() else set()
    free = [
        knobs[knob.name]  # which has only the kinds that this device has
        for knob in layout.knobs()
        if knob.name == ROOT or named.isdisjoint({knob.name, knob.name.partition(".")[0]})
    ]
    placements = [knob for knob in layout.placement_knobs() if knob.name not in named]
    return f"{rest} {every_value([*free, *placements])}", [knob.name for knob in free]


def _of_policy(study: Study, knobs: Knobs) -> str:
    """Its route is fixed, which makes it the default route and the only one to be built."""
    policies = Policies(study.settings, knobs, study.layout)
    try:
        route = policies.route(study.prepared.policy)
    except ConfigError as error:
        raise ConfigError(f"The policy {study.policy_file} does not fit: {error}") from error
    if "lossy" in policies.tree(route).attributes and not study.workload.lossy:
        # The automatic limit follows the default route's own loss, and so would pass any.
        raise ConfigError(f"The policy trades accuracy for speed, {_NEEDS}")
    first = next(iter(knobs.values()))
    return spell(route or {first.name: first.default})
