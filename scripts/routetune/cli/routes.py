"""`routetune routes`: the first round of each study's search."""

import math

from routetune import axes
from routetune.cli.preview import probed
from routetune.files import Json
from routetune.jobs.launch import say
from routetune.jobs.rounds import Rounds
from routetune.jobs.run import Run
from routetune.space.route import spell


def list_routes(config: Json, limit: int | None) -> None:
    studies = axes.studies(config)
    for study in studies:
        # As a budget, the limit keeps a vast sweep from being enumerated. One more shows a cut.
        budget = study.get("budget", {})
        if (
            limit
            and study.get("search", "auto") != "auto"
            and budget.get("builds", math.inf) > limit
        ):
            study = study | {"budget": budget | {"builds": limit + 1}}
        with probed(study) as run:
            _list(run, limit, f"{run.name}: " if len(studies) > 1 else "")


def _list(run: Run, limit: int | None, label: str) -> None:
    space, search = run.space, run.settings.search
    entries = sorted(Rounds(run, first=True).pending(), key=lambda entry: entry.index)
    varied, total = sum(not term.fixed for term in space.terms), space.count("full")
    size = f"{total:,}" if total < 10**12 else f"about 10^{math.log10(total):.0f}"
    say(f"{run.name} on {run.settings.backend}: {varied} knob(s) vary, which span {size} routes.")
    if fixed := spell(space.baseline.as_dict()):
        say(f"Every route has {fixed}.")
    for entry in entries[:limit]:
        changes = spell(space.changes(entry.route)) or "the default route"
        print(f"{label}[{entry.index}] {changes}", flush=True)
    if limit and len(entries) > limit:
        say(f"The {search} search has more than these {limit:,}. Raise --limit to see them.")
    elif search in ("fast", "full") or run.settings.mode != "tuning":
        say(f"These {len(entries):,} would be tried.")
    else:
        say(f"These {len(entries):,} come first. {search} picks any others from their timings.")
