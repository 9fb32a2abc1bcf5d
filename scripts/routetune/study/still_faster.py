"""Whether a delivered engine still beats the default route, by the verdict's own paired test."""

import math

from routetune.measure.load import survives_load
from routetune.measure.mix import by_shape
from routetune.report.checks import Check, Status
from routetune.study.examining import Bench, usual_shapes
from routetune.study.retiming import Retimer
from routetune.study.verdicts import keeps_each_shape

_ENGINE = "delivered"


def check_speed(bench: Bench) -> Check:
    # scipy is slow to import
    from routetune.measure.verdict import FALSE_WIN_PER_LOOK, least_gain, paired_test

    study, tuned, default = bench.study, bench.task.tuned, bench.study.space.baseline.id
    engines = {default: bench.default(), _ENGINE: bench.engine}
    timer = Retimer(study, bench.backend, engines, control=default)
    least = least_gain(study.settings.min_gain)
    # A verdict goes on until its interval is narrow. A check may end once the answer is certain.
    if (pairs := paired_test(default, _ENGINE, timer, least, widest=math.inf)) is None:
        return Check(
            Status.FAILED, "The engine does not load or run, and the default route's does."
        )
    (baseline_ms, best_ms), (low, high) = pairs.typical_ms(), pairs.repeat_interval(None)
    claimed, won = tuned["speedup"] if tuned else None, pairs.bound(FALSE_WIN_PER_LOOK) > least
    figures = {
        "speedup": baseline_ms / best_ms,
        "speedup_interval": [low, high],
        "baseline_ms": baseline_ms,
        "best_ms": best_ms,
        "pairs": len(pairs.route_ms),
        "tuned_speedup": claimed,
        "timed_at": usual_shapes(study.workload.shapes),
        "shapes": by_shape(timer.seen[default], timer.seen[_ENGINE], timer.objective),
        "busy": timer.busy,
    }
    text = (
        f"It has {baseline_ms / best_ms:.2f}x the speed of the default route (95% interval "
        f"{low:.2f} to {high:.2f}).\nThat is {best_ms:.4g} ms against {baseline_ms:.4g} ms, over "
        f"{len(pairs.route_ms)} pairs of timings."
    )
    text += f" Its study found {claimed:.2f}x." if claimed else ""
    if timer.busy and not (won and survives_load(timer.seen[_ENGINE], timer.seen[default])):
        status, why = Status.UNCHECKED, f"That proves nothing, since {timer.busy}."
    elif won and not keeps_each_shape(study, timer, default, _ENGINE):
        status, why = Status.FAILED, "It slows a shape of the mix by more than limits.slowdown."
    elif won:
        status, why = Status.PASSED, f"It holds although {timer.busy}." * bool(timer.busy)
    elif claimed and pairs.bound(0.025) <= math.log(claimed) <= pairs.bound(0.975):
        status, why = Status.UNCHECKED, "The timings are too noisy to tell that gain from none."
    elif tuned is None and high >= 1:
        status = Status.UNCHECKED
        why = (
            "It is not faster, and the folder is too old to record whether it ever was. "
            "If the default route won its study, add --skip speed."
        )
    else:
        status, why = Status.FAILED, "It is no longer faster beyond noise."
    return Check(status, f"{text}\n{why}".strip(), figures)
