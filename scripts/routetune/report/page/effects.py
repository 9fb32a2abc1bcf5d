"""Which changes made the engine faster or slower."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean, stdev

from routetune.report.page.axis import Axis
from routetune.report.page.study import Study, time_of
from routetune.report.records import Row, Summary
from routetune.space.precision import SCREEN, is_precision

Changes = frozenset[tuple[str, str]]
Pair = tuple[Row, Row]  # a trial with some changes, and the one that lacks only those

_MOST_SHOWN = 10
_LEAST = 0.01  # a smaller effect is not worth a row, however sure


@dataclass(frozen=True)
class Effect:
    changes: dict[str, str]
    ratio: float  # of time: below 1 is a gain
    bounds: tuple[float, float] | None
    chosen: bool  # whether the winner has it
    uncredited: bool = False  # whether it has it, but no gain showed when that was tested
    credited: bool = False  # whether its gain survived building again

    @property
    def size(self) -> float:
        return abs(math.log(self.ratio))

    @property
    def clear(self) -> bool:
        within = self.bounds and self.bounds[0] <= 1 <= self.bounds[1]
        return self.size >= _LEAST and not within and not self.uncredited

    @property
    def mattered(self) -> bool:
        return self.clear or (self.credited and self.size >= _LEAST)


@dataclass(frozen=True)
class Effects:
    shown: list[Effect]  # all that mattered or that the winner has, the best first
    unclear: int  # how many others there are
    axis: Axis
    scaled: bool  # whether the credited ones were made to agree with the verdict

    @property
    def rows(self) -> tuple[list[Effect], list[Effect]]:
        """Those that mattered: the few to see first, and the smaller ones."""
        rows = [effect for effect in self.shown if effect.mattered]
        first = sorted(rows, key=lambda effect: (not effect.chosen, -effect.size))[:_MOST_SHOWN]
        return [row for row in rows if row in first], [row for row in rows if row not in first]

    @property
    def idle(self) -> dict[str, str]:
        """The winner's changes that were not seen to matter."""
        return {k: v for e in self.shown if not e.mattered for k, v in e.changes.items()}


def effects(study: Study) -> Effects | None:
    seen = _modelled(study) if study.summary["effects"] else _measured(study)
    if not seen:
        return None
    found, scaled = _as_in_the_verdict(study.summary, seen)
    shown = sorted((e for e in found if e.mattered or e.chosen), key=lambda effect: effect.ratio)
    ends = (end for e in shown if e.mattered for end in (e.ratio, *(e.bounds or ())))
    return Effects(shown, len(found) - len(shown), Axis.around([1, *ends]), scaled)


def _as_in_the_verdict(summary: Summary, found: list[Effect]) -> tuple[list[Effect], bool]:
    """The search timed at another moment, so it only shares out the gain that the verdict saw."""
    if not (credit := summary.get("credit")):
        return found, False
    credited, (low, high) = summary["credited"], summary["speedup_interval"]
    shares = [e for e in found if e.chosen and e.changes.items() <= credited.items()]
    others = [
        replace(e, uncredited=e.chosen and e.changes.keys().isdisjoint(credit["untested"]))
        for e in found
        if e not in shares
    ]
    if not credited:
        return others, False
    ratio = 1 / credit["speedup"]
    ends = [ratio * summary["speedup"] / end for end in (high, low)]
    covered = {knob for effect in shares for knob in effect.changes} == credited.keys()
    total = sum(math.log(effect.ratio) for effect in shares)
    if len(shares) < 2 or not covered or total > -_LEAST:  # the search cannot share it out
        return [
            *others,
            Effect(credited, ratio, (ends[0], ends[1]), chosen=True, credited=True),
        ], True

    def scaled(effect: Effect) -> Effect:
        share = math.log(effect.ratio) / total
        own = [end * ratio**share / effect.ratio for end in effect.bounds or ()]
        bounds = [*own, *(end**share for end in ends)]  # both the share and the whole are uncertain
        return replace(effect, ratio=ratio**share, bounds=(min(bounds), max(bounds)), credited=True)

    return [*others, *map(scaled, shares)], True


def _modelled(study: Study) -> list[Effect]:
    """The search's own estimates. It settles precision before it makes them, so that is added."""
    won, found = study.summary["changes"], []
    for row in study.summary["effects"]:
        knob, value, bounds = row["knob"], row["value"], (row["low"], row["high"])
        found.append(Effect({knob: value}, row["ratio"], bounds, won.get(knob) == value))
    known = {row["knob"] for row in study.summary["effects"]}
    lowered = frozenset(pair for pair in won.items() if is_precision(pair[0]))
    if lowered and known.isdisjoint(knob for knob, _ in lowered):
        trials = _by_changes(study)
        pairs = [
            (trial, trials[changes - lowered])
            for changes, trial in trials.items()
            if lowered <= changes and changes - lowered in trials
        ]
        if pairs:
            found.append(_effect(study, lowered, pairs))
    return found


def _measured(study: Study) -> list[Effect]:
    """Each change's effect over the pairs of trials that differ in it alone."""
    trials, pairs = _by_changes(study), defaultdict[tuple[str, str], list[Pair]](list)
    for changes, trial in trials.items():
        for change in changes:
            if change[0] != SCREEN and (other := trials.get(changes - {change})):
                pairs[change].append((trial, other))
    return [_effect(study, frozenset([change]), pairs[change]) for change in sorted(pairs)]


def _by_changes(study: Study) -> dict[Changes, Row]:
    return {frozenset(t["changes"].items()): t for t in study.trials if t["status"] == "ok"}


def _effect(study: Study, changes: Changes, pairs: Sequence[Pair]) -> Effect:
    logs = [math.log(time_of(ours) / time_of(theirs)) for ours, theirs in pairs]
    noises = [trial["noise"] for pair in pairs for trial in pair if trial["noise"] is not None]
    errors = [math.hypot(*noises) / len(pairs)] if noises else []
    if len(pairs) > 2:
        errors.append(stdev(logs) / math.sqrt(len(pairs)))
    mean, reach = fmean(logs), 2 * max(errors, default=0)
    bounds = (math.exp(mean - reach), math.exp(mean + reach)) if errors else None
    chosen = changes.issubset(study.summary["changes"].items())
    return Effect(dict(sorted(changes)), math.exp(mean), bounds, chosen)
