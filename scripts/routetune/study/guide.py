"""What a search is told of a run's model."""

from routetune.search.base import Guide
from routetune.space.candidates import candidate_lists
from routetune.space.precision import ROOT, is_precision
from routetune.study.study import Study


def guide_of(study: Study) -> Guide:
    steered, layout = frozenset(study.probed.steered), study.layout
    if sensitivity := study.probed.sensitivity:
        candidates = candidate_lists(layout, sensitivity, steered, study.policies.permits)
    else:
        kinds = [
            kind for kind in layout.kinds if steered and kind in (study.knobs[ROOT].values or ())
        ]
        candidates = [[{ROOT: kind}] for kind in kinds]
    # A part does not show what these do, so each value is a candidate beside the precisions.
    for term in study.space.terms:
        if term.name in study.probed.setup.whole and term.alternatives:
            candidates += [[{term.name: value}] for value in term.alternatives]
            steered |= {term.name}
    varied = {term.name for term in study.space.terms if term.alternatives} - steered
    # One part, at one shape, says nothing of another's precision or of other shapes.
    screens = study.settings.screen_on == "part" and not study.settings.mix
    screens &= not any(map(is_precision, varied))
    return Guide(candidates, steered, layout.repeated_part() if screens else None)
