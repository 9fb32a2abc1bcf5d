"""`routetune routes`: the first round of each study's search."""

import math

from routetune import axes
from routetune.config import Settings
from routetune.files import Json
from routetune.report.console import say
from routetune.search import SEARCHES
from routetune.space.route import spell
from routetune.study import trial_line
from routetune.study.apart import probed
from routetune.study.history import Planner
from routetune.study.study import Study


def list_routes(config: Json, limit: int | None) -> None:
    studies = axes.studies(config)
    for one in studies:
        # As a budget, the limit keeps a vast sweep from being enumerated. One more shows a cut.
        budget, search = one.get("budget", {}), SEARCHES[one.get("search", Settings.search)]
        if limit and not search.learns and budget.get("builds", math.inf) > limit:
            one = one | {"budget": budget | {"builds": limit + 1}}
        with probed(one) as study:
            _list(study, limit, f"{study.name}: " if len(studies) > 1 else "")


def _list(study: Study, limit: int | None, label: str) -> None:
    space, search = study.space, study.settings.search
    entries = sorted(Planner(study, first=True).pending(), key=lambda entry: entry.index)
    varied, total = sum(not term.fixed for term in space.terms), space.count("full")
    size = f"{total:,}" if total < 10**12 else f"about 10^{math.log10(total):.0f}"
    say(
        f"{study.name} on {study.settings.backend}: {varied} knob(s) vary, "
        f"which span {size} routes."
    )
    if fixed := spell(space.baseline.as_dict()):
        say(f"Every route has {fixed}.")
    for entry in entries[:limit]:
        changes = spell(space.changes(entry.route)) or trial_line.label(study, entry.route)
        print(f"{label}[{entry.index}] {changes}", flush=True)
    if limit and len(entries) > limit:
        say(f"The {search} search has more than these {limit:,}. Raise --limit to see them.")
    elif SEARCHES[search].one_round or study.settings.mode != "tuning":
        say(f"These {len(entries):,} would be tried.")
    else:
        say(f"These {len(entries):,} come first. {search} picks any others from their timings.")
