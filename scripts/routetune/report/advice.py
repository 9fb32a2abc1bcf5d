"""The one step that would gain most after a run."""

import shlex
from pathlib import Path

from routetune.measure.settings import SCORE
from routetune.measure.tolerance import TOO_FEW
from routetune.report.records import Summary

_FOR_PRECISION = {
    "inputs": "real samples (--inputs samples/)",
    "threshold": "an accuracy limit (--metric cos --threshold 0.01)",
    "routes": "-precision=auto in the routes",
}
_HUNDREDS = 100  # held-out samples, below which a lossy winner's bound is wide


def next_step(study: Summary) -> str | None:
    """None where a run stopped at an error, whose message says what to do."""
    if why := study["unfinished"]:
        remedy = "Raise it (--builds)" if "builds" in why else "Run again"
        return f"The search stopped early: {why}. {remedy} to carry on."
    if not (retimed := study["confirmation"]):
        return None
    accuracy, forgone = study["accuracy"], study.get("forgone")
    if lacking := study.get("precision_needs"):
        *first, last = (_FOR_PRECISION[key] for key in lacking)
        needs = " and ".join(filter(None, [", ".join(first), last]))
        return f"Try lower precision, which usually gains most. It needs {needs}."
    if forgone and TOO_FEW in forgone["reason"]:
        return "Give some hundreds of samples (--inputs), since too few cannot clear a lossy route."
    if retimed.get("busy") or study.get("busy_trials"):
        return "Run again on a quiet machine. Only the disturbed timings are taken again."
    few = accuracy.get("metric") != SCORE and accuracy.get("held_out", 0) < _HUNDREDS
    if few and accuracy.get("lossy"):
        return "Give some hundreds of samples (--inputs), so that the limit holds for new inputs."
    if forgone and forgone["status"] == "inaccurate" and accuracy["threshold"] is not None:
        loss, gain = forgone["loss"], forgone["speedup"] / study["speedup"]
        if loss and loss > accuracy["threshold"] and gain >= 1.05:
            return (
                f"If you can accept a loss of {loss:.3g}, raise --threshold well above it, for "
                f"about {gain:.2f}x more. New inputs need that margin. Stored trials are reused."
            )
        if few and gain >= 1.05:
            return (
                "Give some hundreds of samples (--inputs). A faster route then needs less margin."
            )
    folder = Path(study["engine"]).parent
    command = shlex.join(["routetune", "verify", str(folder)])
    return f"Ship {folder}/ as a whole, and check it where it will run: {command}"
