"""Sets two results side by side, from what they record. It runs nothing."""

import math
from pathlib import Path

from routetune.files import Json
from routetune.measure.settings import Timing
from routetune.measure.shift import Shift, Timed
from routetune.measure.verdict import least_gain
from routetune.report.differences import FORMAT, INCOMPARABLE, REGRESSION, worst
from routetune.study.documents import Tuned
from routetune.study.examining import usual_shapes
from routetune.study.sides import Side, sides_in

_NOT_BUILT = ("model", "accuracy", "limits", "min_gain", "timing")  # no part of the default engine


def compare(before: Path, after: Path) -> Json:
    """Studies pair up by name, unless each side has only one."""
    old, new = sides_in(before), sides_in(after)
    # A study that had failed before, and is gone since, cannot have regressed.
    old = {name: one for name, one in old.items() if isinstance(one, Side) or name in new} or old
    pairs = [(*old, *new)] if len(old) == len(new) == 1 else [(name, name) for name in old]
    studies: list[Json] = []
    for was, now in pairs:
        sides = {before: old[was], after: new.get(now, "there is no study of that name")}
        one, other = old[was], sides[after]
        if isinstance(one, Side) and isinstance(other, Side):
            studies.append({"names": [was, now]} | _compared(one, other))
        else:
            why = [f"In {p}, {s.rstrip('.')}." for p, s in sides.items() if isinstance(s, str)]
            studies.append({"names": [was, now], "outcome": INCOMPARABLE, "notes": why})
    return {
        "format": FORMAT,
        "outcome": worst(study["outcome"] for study in studies),
        "before": str(before),
        "after": str(after),
        "studies": studies,
        "added": sorted(new.keys() - {now for _, now in pairs}),
    }


def _compared(before: Side, after: Side) -> Json:
    speed, accuracy = _speed(before, after), _accuracy(before, after)
    old, new = before.tuned, after.tuned
    notes = []
    if before.model and after.model and before.model != after.model:
        notes.append("The models differ.")
    if not (old["shapes"] and new["shapes"]):
        notes.append("A result does not record its shapes, so they are taken to be the same.")
    return {
        "outcome": worst([speed["outcome"], accuracy["outcome"]]),
        "speed": speed,
        "accuracy": accuracy,
        "knobs": _changed(old["route"], new["route"]),
        "environment": _changed(
            *({"backend": t["backend"]} | t["environment"] for t in (old, new))
        ),
        "notes": notes,
    }


def _changed(old: dict[str, str], new: dict[str, str]) -> dict[str, list[str | None]]:
    return {k: [old.get(k), new.get(k)] for k in old | new if old.get(k) != new.get(k)}


def _speed(before: Side, after: Side) -> Json:
    both = old, new = before.tuned, after.tuned
    figures = {
        "best_ms": [one["best_ms"] for one in both],
        "speedup": [one["speedup"] for one in both],
        "speedup_interval": [one["speedup"] and one["speedup_interval"] for one in both],
    }
    if why := _obstacle(old, new):
        return figures | {"outcome": INCOMPARABLE, "reason": why}
    # One default engine on one kind of device shows how the machine itself has changed.
    if _share_a_default(before, after) and old["speedup"] and new["speedup"]:
        speedups = ([one["speedup"] or 1, *one["speedup_interval"]] for one in both)
        basis, shift = "speedups", Shift.of_speedups(*speedups)
    else:
        times = (Timed(one["best_ms"], one["times_ms"], one["search_ms"]) for one in both)
        basis, shift = "times", Shift.of_times(*times)
    outcome = "same"
    if abs(shift.gain) - shift.reach > least_gain(old["settings"].get("min_gain")):
        outcome = "faster" if shift.gain > 0 else REGRESSION
    ratio = {"ratio": math.exp(shift.gain), "interval": shift.interval, "basis": basis}
    return figures | {"outcome": outcome} | ratio


def _share_a_default(before: Side, after: Side) -> bool:
    """The bytes of plugins are not recorded, and nor is a trtexec command or a kernel."""
    old, new = before.tuned, after.tuned
    alike = all(
        old[key] == new[key] for key in ("backend", "environment", "default_route", "shapes")
    )
    was, now = ({k: v for k, v in t["settings"].items() if k not in _NOT_BUILT} for t in (old, new))
    recorded = "model" in old["settings"] and not old["settings"].get("plugins")
    return alike and was == now and recorded and bool(before.model) and before.model == after.model


def _obstacle(old: Tuned, new: Tuned) -> str | None:
    """Why two times say nothing of each other."""
    terms, others = _terms(old), _terms(new)
    for what in (what for what in terms if what in others and terms[what] != others[what]):
        return f"the {what} differ: {terms[what]} before, and {others[what]} after"
    for when, one in (("before", old), ("after", new)):
        if one["busy"]:
            return f"the machine was busy {when}: {one['busy']}"
        if len(one["times_ms"]) < 2:
            return f"the result {when} has too few timings to show its noise"
    return None


def _terms(tuned: Tuned) -> dict[str, str]:
    """A summary alone has only the first. Inputs go by their order, as exports may rename them."""
    settings = tuned["settings"]
    terms = {"objectives": settings.get("objective", "median")}
    if "threads" in settings:
        terms["timing modes"] = settings.get("timing", {}).get("mode", Timing.mode)
        mix = settings.get("mix", [])
        weights = ", ".join(f"{weight / sum(mix):.3g}" for weight in mix)
        terms["mixes"] = f"{weights} of {[*settings['shapes'].values()]}" if mix else "none"
    if tuned["shapes"]:
        shapes = usual_shapes(tuned["shapes"]).values()
        terms["timed shapes"] = ", ".join("x".join(map(str, dims)) or "[]" for dims in shapes)
    return terms


def _accuracy(before: Side, after: Side) -> Json:
    """Each result is within its own limit, so what can regress is the earlier promise."""
    old, new = before.tolerance, after.tolerance
    common = new if old.threshold is None else old
    losses = [side.loss(common) for side in (before, after)]
    figures = {
        "metric": common.metric,
        "loss": losses,
        "threshold": [t.threshold if t.metric == common.metric else None for t in (old, new)],
        "samples": [before.samples, after.samples],
    }
    if old.threshold is None:
        if new.threshold is not None and after.tuned["lossy"] and not before.tuned["lossy"]:
            why = "it now trades accuracy for speed, and there was no limit before to hold it to"
            return figures | {"outcome": INCOMPARABLE, "reason": why}
        return figures | {"outcome": "same"}
    if losses[1] is None:
        why = f"the result after has no {common.metric} loss to hold to the limit before"
        return figures | {"outcome": INCOMPARABLE, "reason": why}
    if losses[1] > old.threshold:
        why = f"the loss is over the limit that held before, {old.threshold:g}"
        return figures | {"outcome": REGRESSION, "reason": why}
    return figures | {"outcome": "same"}
