"""The few lines that end a run."""

import sys
from pathlib import Path

from routetune.measure.settings import SCORE
from routetune.report import caveats
from routetune.report.records import Contest, Evidence, Summary
from routetune.space.route import spell


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def describe(study: Summary, table: Path | None = None) -> str:
    lines = _verdict(study)
    if study["fixed"] and study.get("mode") == "normal":
        lines.append(f"  route     {spell(study['fixed'])}")
    if repair := study.get("repair"):
        lines.append(f"  repaired  the default route needs {spell(repair['changes'])}")
        lines.append(f"            without that, {repair['reason'].splitlines()[0][:200]}")
    if study["fixed"] not in ({}, repair and repair["changes"]) and study.get("mode") != "normal":
        lines.append(f"  fixed     {spell(study['fixed'])}, in the default route and all others")
    lines += [
        f"  shape     {row['shape']}: {row['best_ms']:.4g} ms, {row['speedup']:.2f}x, "
        f"at a weight of {row['weight']:.2g}"
        for row in study.get("shapes", ())
    ]
    if study["confirmation"]:
        lines.append(f"  accuracy  {_accuracy(study['accuracy'])}")
        lines += [f"            {line}" for line in support(study["accuracy"])]
        lines.append(f"  engine    {study['engine']}")
        lines += _under("forgone", caveats.forgone(study))
    lines += [f"  warning   {heading}: {text}" for heading, text in caveats.warnings(study)]
    if so_far := study["best_so_far"]:
        route = spell(so_far["changes"]) or "the default route"
        lines.append(f"  best so far  {route}: {so_far['time_ms']:.4g} ms, unconfirmed")
    counts = ", ".join(f"{count} {status}" for status, count in study["statuses"].items())
    lines.append(f"  trials    {counts}" + (f"; see {table}" if table else ""))
    lines += [f"  note      {note}" for note in study.get("notes", ())]
    if why := study["unfinished"]:
        remedy = "Raise it" if "builds" in why else "Run again"
        lines.append(f"  The search stopped early: {why}. {remedy} to carry on.")
    return "\n".join(lines)


def describe_contest(contest: Contest) -> str:
    rows = contest["entrants"]
    lines = [
        f"  {row['backend']:<13} {row['time_ms']:.4g} ms, {row['speedup']:.2f}x "
        + "(95% interval {:.2f} to {:.2f})".format(*row["speedup_interval"])
        for row in rows
    ]
    if (best := next((row for row in rows if row["study"] == contest["winner"]), None)) is None:
        title = f"no back end is named, since {contest['busy']}. Run again on a quiet machine."
        return "\n".join([f"{contest['name']}: {title}", *lines])
    default = f"the default route on {rows[0]['backend']}"
    title = f"use {best['backend']}, at {best['speedup']:.2f}x the speed of {default}."
    return "\n".join([f"{contest['name']}: {title}", *lines, f"  {'engine':<13} {best['engine']}"])


def _verdict(study: Summary) -> list[str]:
    title, baseline = f"{study['name']} on {study['backend']}", f"{study['baseline_ms']:.4g} ms"
    if not study["confirmation"]:
        return [f"{title}: no verdict yet. The default route takes {baseline}."]
    if study.get("mode") == "normal":
        return [f"{title}: {study['policy']} is applied, and the engine takes {baseline}."]
    if study.get("mode") == "baseline":
        return [f"{title}: the default route takes {baseline}. No other was tried."]
    if study["verdict"] == "default":
        return [
            f"{title}: the default route is the best, at {baseline}. {caveats.why_default(study)}"
        ]
    low, high = study["speedup_interval"]
    return [
        f"{title}: {study['speedup']:.2f}x faster than the default route "
        f"(95% interval {low:.2f} to {high:.2f})."
        + " That is the luck of this build, and no knob's doing."
        * caveats.is_luck(study),
        f"  route     {spell(study['fixed'] | study['changes'])}",
        f"  time      {study['best_ms']:.4g} ms, down from {baseline}",
        *_under("credit", caveats.credit(study)),
    ]


def _under(label: str, lines: list[str]) -> list[str]:
    return [f"  {'' if number else label:<9} {line}" for number, line in enumerate(lines)]


def _accuracy(accuracy: Evidence) -> str:
    if accuracy["loss"] is None:
        return "not checked, since no output was compared with a reference"
    limit = accuracy["threshold"]
    within = "within the automatic limit" if limit is None else f"within {limit:g}"
    if unchecked := accuracy.get("unchecked"):
        within += f"; not checked: {', '.join(unchecked)}"
    what = "the score drops by" if accuracy["metric"] == SCORE else f"{accuracy['metric']} loss"
    return f"{what} {accuracy['loss']:.3g}, {within}"


def support(accuracy: Evidence) -> list[str]:
    """Sentences on what the accuracy rests on."""
    samples, bound = accuracy.get("samples"), accuracy.get("bound")
    if accuracy["loss"] is None or not samples:
        return []
    if accuracy["metric"] == SCORE and (scores := accuracy["scores"]):
        return [
            "The model scores {:.6g} and the engine {:.6g}, higher being better.".format(*scores),
            "It rests on the data that accuracy.evaluate reads, which also steered the search.",
        ]
    counted = f"{samples:,} {'generated ' * accuracy['generated']}sample{'s' * (samples != 1)}"
    if not bound:
        return [f"It rests on {counted}, which gives no bound for other inputs."]
    most = f"{bound['most']:.2g}" if accuracy["metric"] == "kl" else f"{bound['most']:.1%}"
    claim = f"at most {most} of inputs like them break the limit"
    if bound["of"] == "loss":
        claim = f"the loss on inputs like them is at most {most}"
    narrow = (accuracy["threshold"] or 0) if bound["of"] == "loss" else 0.05
    wide = accuracy["held_out"] < 100 and bound["most"] > narrow
    return [
        *([] if accuracy["lossy"] else ["The route trades no accuracy for speed."]),
        f"It rests on {counted}, of which {accuracy['held_out']:,} were held out of the search.",
        f"With {accuracy['confidence']:.0%} confidence, {claim}."
        + " Some hundreds of samples would narrow that." * wide,
    ]
