"""A route in words, since a score of precision knobs tells a reader nothing."""

from collections import Counter
from collections.abc import Mapping, Sequence

from routetune.space.knobs import Knobs
from routetune.space.precision import (
    KEEP,
    KINDS,
    SCREEN,
    Layout,
    Operator,
    is_precision,
    shapes_the_graph,
)
from routetune.space.route import spell

_LINE = 70  # characters of a route that still read at a glance
_NAMED = 3  # operators or settings, before the rest are only counted
_TYPES = {
    "fp16": "in FP16",
    "bf16": "in BF16",
    "int8": "in INT8",
    "fp8": "in FP8",
    "int8_weights": "with INT8 weights",
    "int4_weights": "with INT4 weights",
}


def phrase(changes: Mapping[str, str], layout: Layout, fixed: Mapping[str, str]) -> str:
    """For one line. A short route with no knobs of single parts is its own best description."""
    graph = [knob for knob in changes if shapes_the_graph(knob)]
    if len(spell(changes)) <= _LINE and not any(":" in knob for knob in graph):
        return spell(changes)
    settings = {knob: value for knob, value in changes.items() if knob not in graph}
    pieces = []
    if SCREEN in changes:  # its precision is that of an earlier trial
        return brief(settings) or "the best precision so far"
    if graph and layout.operators and any(map(is_precision, {**fixed, **changes})):
        counts = Counter(map(_plain, _kinds(layout, {**fixed, **changes})))
        lowered = [(f"{n}", _TYPES[kind]) for kind, n in counts.most_common() if kind != KEEP]
        first, *rest = lowered or [("0", "in lower precision")]
        whole = f"{first[0]} of {len(layout.operators)} heavy operators {first[1]}"
        pieces += [whole, *map(" ".join, rest)]
    return ", ".join([*pieces, *filter(None, [brief(settings)])]) or brief(changes)


def brief(changes: Mapping[str, str]) -> str:
    """As many of the changes as fit on a line, and at least one."""
    words = spell(changes).split()
    shown = next((n for n in range(len(words), 0, -1) if len(" ".join(words[:n])) <= _LINE), 1)
    return " ".join(words[:shown]) + _more(len(words) - shown, "setting")


def sentences(route: Mapping[str, str], layout: Layout, knobs: Knobs) -> list[str]:
    """What a route does: its precision, then each of the builder's settings with its help."""
    settings = [(knob, value) for knob, value in route.items() if not shapes_the_graph(knob)]
    lines = _precision(layout, _kinds(layout, route))
    for name, value in settings[: len(settings) if len(settings) <= 2 * _NAMED else _NAMED]:
        knob = knobs.get(name)
        usual = f", in place of {knob.default}" if knob and knob.default else ""
        text = " ".join(knob.help.split()) if knob else ""
        text = text if len(text) <= 100 else f"{text[:100].rpartition(' ')[0]} …"
        lines.append(f"{name} is {value}{usual}" + (f" ({text.rstrip('.')})." if text else "."))
    if len(settings) > 2 * _NAMED:
        lines.append(f"{len(settings) - _NAMED} more settings are changed.")
    return lines


def _precision(layout: Layout, kinds: Sequence[str]) -> list[str]:
    if set(kinds) <= {KEEP}:
        return []
    total, lines = len(kinds), list[str]()
    for plain, count in Counter(_plain(k) for k in kinds if k != KEEP).most_common():
        own = [KINDS[kind] for kind in kinds if _plain(kind) == plain]
        helped = {
            "SmoothQuant": sum(kind.smooth for kind in own),
            "per-token scaling": sum(kind.rows for kind in own),
        }
        shares = (f"{n} " * (n < count) + f"with {name}" for name, n in helped.items() if n)
        extras = " and ".join(shares)
        subject = f"{count}" if lines else f"{count} of the {total} heavy operators"
        if count == total:
            subject = f"All {total} heavy operators" if total > 1 else "The one heavy operator"
        lines.append(f"{subject} {_run(count)} {_TYPES[plain]}{f', {extras}' * bool(extras)}.")
    if kept := [one for one, kind in zip(layout.operators, kinds, strict=True) if kind == KEEP]:
        lines.append(f"{len(kept)} stay{'s' * (len(kept) == 1)} in FP32: {_operators(kept)}.")
    return lines


def _operators(operators: Sequence[Operator]) -> str:
    """The largest come first, since they cost the most time."""
    largest = sorted(operators, key=lambda one: -one.weights)[:_NAMED]
    names = ", ".join(f"the {one.type} for {one.tensor!r}" for one in largest)
    return names + _more(len(operators) - len(largest), "other")


def _kinds(layout: Layout, route: Mapping[str, str]) -> list[str]:
    choices = layout.choices(route)
    return [choices[one.knob] for one in layout.operators]


def _plain(kind: str) -> str:
    return KINDS[kind].plain


def _run(count: int) -> str:
    return "runs" if count == 1 else "run"


def _more(count: int, noun: str) -> str:
    more = "" if noun == "other" else "more "
    return f" and {count} {more}{noun}{'s' * (count > 1)}" if count > 0 else ""
