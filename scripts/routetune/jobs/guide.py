"""What a search is told of a run's model."""

from routetune.jobs.run import Run
from routetune.search.base import Guide
from routetune.space.ladders import ladders
from routetune.space.precision import ROOT, is_precision


def guide_of(run: Run) -> Guide:
    steered, layout = frozenset(run.probed["steered"]), run.layout
    if survey := run.probed["survey"]:
        rungs = ladders(layout, survey, steered, run.policies.permits)
    else:
        kinds = [
            kind for kind in layout.kinds if steered and kind in (run.knobs[ROOT].values or ())
        ]
        rungs = [[{ROOT: kind}] for kind in kinds]
    varied = {term.name for term in run.space.terms if term.alternatives} - steered
    # One part, at one shape, says nothing of another's precision or of other shapes.
    screens = run.settings.screen_on == "part" and not run.settings.mix
    screens &= not any(map(is_precision, varied))
    return Guide(rungs, steered, layout.repeated_part() if screens else None)
