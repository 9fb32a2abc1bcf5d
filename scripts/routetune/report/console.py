"""A line for each trial, and the few lines that end a run."""

from routetune.files import Json
from routetune.space.route import spell
from routetune.study.trials import Trial


def progress(index: int, changes: dict[str, str], trial: Trial) -> str:
    route = spell(changes) or "the default route"
    if len(route) > 70:
        route = f"{len(changes)} changes"
    time = "" if trial.time_ms is None else f"{trial.time_ms:.4g} ms"
    reason = f" ({trial.reason.splitlines()[0][:120]})" if trial.reason else ""
    return f"[{index:>3}] {trial.status:<10} {time:>10}  {route}{reason}"


def describe(summary: Json) -> str:
    return "\n".join(line for study in summary["studies"] for line in _lines(study))


def _lines(study: Json) -> list[str]:
    title = f"{study['name']} on {study['backend']}"
    baseline, so_far = f"{study['baseline_ms']:.4g} ms", study["best_so_far"]
    if so_far:
        lines = [
            f"{title}: no verdict yet, since {study['unfinished']}.",
            f"  best so far  {spell(so_far['changes']) or 'the default route'}: "
            f"{so_far['time_ms']:.4g} ms against the default's {baseline}, unconfirmed",
        ]
    elif study["verdict"] == "faster":
        low, high = study["speedup_interval"]
        lines = [
            f"{title}: {study['speedup']:.2f}x faster than the default route "
            f"(95% interval {low:.2f} to {high:.2f}).",
            f"  route     {spell(study['changes'])}",
            f"  time      {study['best_ms']:.4g} ms, down from {baseline}",
        ]
    else:
        lines = [
            f"{title}: the default route is the best, at {baseline}. "
            "No other was faster beyond noise."
        ]
    if not so_far:
        lines += [f"  accuracy  {_accuracy(study['accuracy'])}", f"  engine    {study['engine']}"]
        if others := study["confirmation"]["other_processes"]:
            lines.append(f"  warning   {others} other process(es) used the GPU during the verdict")
    counts = ", ".join(f"{count} {status}" for status, count in study["statuses"].items())
    lines.append(f"  trials    {counts}; see results/trials.csv")
    if study["unfinished"]:
        lines.append(f"  The search stopped early: {study['unfinished']}. Run again to carry on.")
    return lines


def _accuracy(accuracy: Json) -> str:
    if accuracy["loss"] is None:
        return "not checked, since no reference outputs were given"
    limit = accuracy["threshold"]
    within = "as close as rounding allows" if limit is None else f"within {limit:g}"
    return f"{accuracy['metric']} loss {accuracy['loss']:.3g}, {within}"
