"""Checks the route that `routetune convert` is given."""

from collections import Counter

from routetune.errors import ConfigError
from routetune.space.expression import parse_terms
from routetune.space.precision import INHERIT, KEEP, KINDS, Layout, is_precision


def checked_route(
    expression: str, layout: Layout, has_samples: bool
) -> tuple[dict[str, str], Counter[str]]:
    """The route, and how many heavy operators it gives each kind."""
    if not layout.operators:
        raise ConfigError("The model has no float32 operator to lower.")
    knobs = {knob.name: knob for knob in (*layout.knobs(), *layout.placement_knobs())}
    terms = parse_terms(expression, knobs)
    for term in (term for term in terms if not term.fixed):
        raise ConfigError(f"A route has one value for {term.name}, and no list.")
    route = {term.name: term.baseline for term in terms}
    choices = layout.choices(route)
    if set(choices.values()) <= {KEEP}:
        raise ConfigError("The route leaves every operator of this model as it is.")
    counts = Counter(choices[one.knob] for one in layout.operators)
    asked = [kind for knob, kind in route.items() if is_precision(knob) and kind != INHERIT]
    for kind in (kind for kind in asked if KINDS[kind].quantized):
        if not any(KINDS[got].plain == KINDS[kind].plain for got in counts):
            example = next(one.knob for one in layout.operators if kind in one.kinds)
            raise ConfigError(
                f"No operator would be in {kind}, since at the timed shapes it speeds up none. "
                "Give the sizes that you serve with --shapes, or name operators, as in "
                f"{example}={kind}."
            )
    ranged = (one for one in layout.operators if KINDS[choices[one.knob]].calibrated)
    if not has_samples and any(not one.dynamic for one in ranged):
        raise ConfigError("This precision is calibrated on real samples. Give them as --inputs.")
    return route, counts
