"""The few lines that end a run."""

import sys
from collections.abc import Mapping
from pathlib import Path

from routetune.measure.settings import SCORE
from routetune.report import caveats
from routetune.report.advice import next_step
from routetune.report.records import Contest, Evidence, Snippet, Summary
from routetune.report.wording import brief
from routetune.space.route import spell


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def describe(
    study: Summary,
    table: Path | None = None,
    page: Path | None = None,
    loading: Snippet | None = None,
) -> str:
    lines = _verdict(study)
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
        lines += _under("forgone", caveats.forgone(study))
    lines += [f"  warning   {heading}: {text}" for heading, text in caveats.warnings(study)]
    if so_far := study["best_so_far"]:
        plain = "the policy's route" if study.get("mode") == "normal" else "the default route"
        route = so_far.get("in_words") or brief(so_far["changes"]) or plain
        lines.append(f"  best so far  {route}: {so_far['time_ms']:.4g} ms, unconfirmed")
    counts = ", ".join(f"{count} {status}" for status, count in study["statuses"].items())
    lines.append(f"  trials    {counts}" + (f"; see {table}" if table else ""))
    lines += [f"  note      {note}" for note in study.get("notes", ())]
    if study["confirmation"]:
        lines += _handing_over(study["engine"], loading)
    lines += _under("report", [str(page)] if page else [])
    lines += _under("next", list(filter(None, [next_step(study)])))
    return "\n".join(lines)


def describe_contest(contest: Contest, loading: Mapping[str, Snippet] | None = None) -> str:
    """`loading` is by study."""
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
    lines += _handing_over(best["engine"], (loading or {}).get(best["study"]), width=13)
    return "\n".join([f"{contest['name']}: {title}", *lines])


def _handing_over(engine: str, loading: Snippet | None, width: int = 9) -> list[str]:
    """It names the folder, since the main file alone is not the engine that was measured."""
    code = loading["code"].splitlines() if loading else []
    steps = [line for line in code if line.strip() and not line.startswith("#")]
    return [*_under("engine", [f"{Path(engine).parent}/"], width), *_under("load", steps, width)]


def _winner(study: Summary, label: str) -> list[str]:
    """The route itself is left to the report where the words say it better."""
    route = study["fixed"] | study["changes"]
    words = _under(label, study.get("in_words", []))
    whole = not words or brief(route) == spell(route)
    return words + _under("route", [spell(route)] * bool(route and whole))


def _verdict(study: Summary) -> list[str]:
    title, baseline = f"{study['name']} on {study['backend']}", f"{study['baseline_ms']:.4g} ms"
    if not study["confirmation"]:
        which = "The policy's engine" if study.get("mode") == "normal" else "The default route"
        return [f"{title}: no verdict yet. {which} takes {baseline}."]
    if study.get("mode") == "normal":
        applied = f"{title}: {study['policy']} is applied, and the engine takes {baseline}."
        return [applied, *_winner(study, "policy")]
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
        *_winner(study, "winner"),
        f"  time      {study['best_ms']:.4g} ms, down from {baseline}",
        *_under("credit", caveats.credit(study)),
    ]


def _under(label: str, lines: list[str], width: int = 9) -> list[str]:
    return [f"  {'' if number else label:<{width}} {line}" for number, line in enumerate(lines)]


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
