"""What a route asks of each node of a model."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from routetune.model.parts.cuts import cut
from routetune.model.parts.flow import Flow, made_by
from routetune.model.precision.placement import sites_of
from routetune.space.precision import KEEP, KINDS, Layout


@dataclass(frozen=True)
class Assignment:
    """Each is keyed by a node's first output, which a change of opset leaves as it is."""

    floats: dict[str, str] = field(default_factory=dict)  # `keep`, or a 16-bit kind
    quantized: dict[str, str] = field(default_factory=dict)  # the kinds of heavy operators
    # For other nodes with Q/DQ, its kind and the places of the inputs that get it.
    placed: dict[str, tuple[str, tuple[int, ...]]] = field(default_factory=dict)


def assign(flow: Flow, layout: Layout, route: Mapping[str, str]) -> Assignment:
    choices, placements, found = layout.choices(route), layout.placements(route), Assignment()
    owners: dict[int, str] = {}
    # A part with no heavy operator, such as a table of embeddings, goes with the next that has one.
    light = choices[layout.tunable[-1].knob] if layout.tunable else KEEP
    for part, listed in reversed(list(zip(cut(flow), layout.parts, strict=True))):
        light = choices.get(listed.knob, light)
        found.floats.update({made_by(flow.nodes[at])[0]: light for at in part.nodes})
        owners |= dict.fromkeys(part.nodes, listed.knob)
        for operator in listed.operators:
            kind = choices[operator.knob]
            (found.quantized if KINDS[kind].quantized else found.floats)[operator.tensor] = kind
    for site in sites_of(flow) if any(placements.values()) else ():
        chosen = KINDS[found.quantized.get(site.operator, KEEP)]
        if chosen.calibrated and site.name in placements.get(owners[site.at], ()):
            found.placed[flow.nodes[site.at].output[0]] = chosen.plain, site.inputs
    return found
