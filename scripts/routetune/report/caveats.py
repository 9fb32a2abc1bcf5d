"""Sentences on what a verdict rests on, which the console and the page share."""

from collections.abc import Iterator

from routetune.measure.tolerance import TOO_FEW
from routetune.report.records import Summary
from routetune.report.wording import brief
from routetune.space.precision import shapes_the_graph

UNSTEADY = 1.5  # the factor by which one engine's time may move before that is told of


def why_default(study: Summary) -> str:
    """What became of the other routes, where none has won."""
    statuses = study["statuses"]
    others = sum(statuses.values()) - statuses.get("skipped", 0) - 1
    if others < 1:
        return "No other was tried."
    if study["confirmation"] and study["confirmation"].get("withheld"):
        return "Another was faster, but that may be because the machine was busy."
    if forgone := study.get("forgone"):
        barred = "is not accurate enough" if forgone["status"] == "inaccurate" else "is ruled out"
        if TOO_FEW in forgone["reason"]:
            barred = "needs more samples to show that it is accurate"
        return f"The search saw a faster one, but it {barred}."
    if study.get("busy_trials") and statuses.get("ok", 0) > 1:
        return "No other could be shown to be faster, on a machine that was busy."
    if statuses.get("ok", 0) <= 1:
        how = "failed or was inaccurate" if "inaccurate" in statuses else "failed"
        return f"Every other that was tried {how}."
    which = "worked" if others >= statuses["ok"] else "was tried"
    return f"No other that {which} is faster beyond noise."


def forgone(study: Summary) -> list[str]:
    """What a looser limit would gain."""
    if not (best := study.get("forgone")):
        return []
    route = best.get("in_words") or _short(best["changes"])
    route = route if route.startswith("-") else f"a route with {route}"
    reason = best["reason"].splitlines()[0][:400].rstrip(".")
    lines = [f"In the search, {route} ran at {best['speedup']:.2f}x, but {reason}."]
    limit, loss = study["accuracy"]["threshold"], best["loss"]
    if best["status"] == "inaccurate" and loss and loss > (limit or 0):
        lines.append(f"It needs a threshold above its loss of {loss:.3g}, with a margin.")
    if best["routes"] > 1:
        lines.append(f"In all, {best['routes']} routes that beat the winner could not win.")
    return lines


def is_luck(study: Summary) -> bool:
    credit = study.get("credit")
    return bool(credit and not study["credited"] and not credit["untested"])


def credit(study: Summary) -> list[str]:
    """Nothing where every change is credited and builds were not seen to vary."""
    if not (found := study.get("credit")):
        return []
    credited, lines = study["credited"], []
    if not credited:
        lines.append("No change is credited, so the policy is the default route.")
    elif credited != study["changes"]:
        lines.append(f"The policy has only {_short(credited)}. No other change was shown to gain.")
    luck, spread = found["luck"], found["build_spread"]
    if luck is not None and abs(luck - 1) >= 0.005:
        if luck > 1:
            lines.append(f"{luck:.2f}x of the speedup is luck, which a new build would not repeat.")
        if credited:
            lines.append(f"A new build of the policy should give {found['speedup']:.2f}x.")
    if spread is not None and spread >= 0.001:
        lines.append(
            f"Builds of one route differ by {spread:.1%}, in {found['builds']} more builds."
        )
    if found["replaced"]:
        lines.append("The engine is the fastest of several builds of its route.")
    if found["untested"]:
        lines.append(f"Left in doubt, since {found['unfinished']}: {_short(found['untested'])}.")
    return lines


def warnings(study: Summary) -> Iterator[tuple[str, str]]:
    """A heading, and the rest of its sentence."""
    retimed, trials = study["confirmation"], study.get("busy_trials")
    again = "Run again when it is quiet"
    if retimed and (why := retimed.get("busy")):
        held = len(retimed["withheld"])
        withheld = f" It kept {held} faster route{'s' * (held > 1)} from winning." * bool(held)
        yield (
            "The machine was busy",
            f"{why} during the verdict.{withheld} {again}, for sure figures.",
        )
    elif retimed and (others := retimed["other_processes"]):
        yield "The device was shared", f"{others} other process(es) used it during the verdict."
    if trials:
        count = f"{trials:,} trial{'s were' if trials > 1 else ' was'}"
        yield "The search was disturbed", f"{count} timed on a busy machine. {again}, to redo that."
    if retimed:
        race, duel = retimed["race_ms"], retimed["duel_ms"]
        series = ([*race.get(key, ()), *times] for key, times in duel.items() if times)
        times = max(series, key=lambda times: max(times) / min(times), default=[1.0])
        if max(times) > UNSTEADY * min(times):
            span = f"{min(times):.4g} to {max(times):.4g} ms"
            yield "The times were not steady", f"one engine took from {span} within the verdict."


def _short(changes: dict[str, str]) -> str:
    """The verdict takes all of a route's precision knobs as one change."""
    settings = {knob: value for knob, value in changes.items() if not shapes_the_graph(knob)}
    if len(changes) - len(settings) < 2:
        return brief(changes)
    return " and ".join(filter(None, ["the lower precision", brief(settings)]))
