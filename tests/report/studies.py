"""Made-up studies, in the form in which the `publish` step hands them to `gather`."""

from collections import Counter
from itertools import islice, product
from pathlib import Path
from random import Random

from routetune.backends import BACKENDS
from routetune.files import write_json
from routetune.report.table import COLUMNS
from routetune.space.route import Route, spell
from routetune.study.folders import Results

PAGE = Path("results/report.html")
INDICES = ".trials tbody td:first-child"


def trial_file(study, index):
    return Path(f"results/{study}/routes/{index}.json")


def trial(changes, time_ms=None, status="ok", **fields):
    known = {"changes": changes, "route": spell(changes), "route_id": Route.of(changes).id}
    known |= {"status": status, "time_ms": time_ms, "eligible": status == "ok", "reason": ""}
    return dict.fromkeys(COLUMNS) | known | {"round": 1, "format": 1} | fields


def study(trials, name="model", **fields):
    """The first trial is the default route's, and the fastest that is eligible wins."""
    trials = [one | {"study": name, "index": index} for index, one in enumerate(trials)]
    default = trials[0]
    best = min((one for one in trials if one["eligible"]), key=lambda one: one["time_ms"])
    speedup = default["time_ms"] / best["time_ms"]
    paired = {t["route_id"]: [t["time_ms"] * f for f in (0.99, 1, 1.02)] for t in (default, best)}
    undisturbed = {"other_processes": 0, "throttled_samples": 0}
    summary = {
        "name": name,
        "backend": "trtexec",
        "verdict": "default" if best is default else "faster",
        "best_route": best["route"],
        "changes": best["changes"],
        "fixed": {},
        "baseline_ms": default["time_ms"],
        "best_ms": best["time_ms"],
        "speedup": speedup,
        "speedup_interval": [1, 1] if best is default else [0.98 * speedup, 1.02 * speedup],
        "builds": sum(one["status"] != "skipped" for one in trials),
        "inherited": 0,
        "engine": f"results/{name}/best/engine.plan",
        "mode": "tuning",
        "policy": None,
        "search": "full",
        "objective": "median",
        "statuses": Counter(one["status"] for one in trials),
        "unfinished": None,
        "best_so_far": None,
        "accuracy": {"metric": "cos", "loss": best["loss"], "threshold": 0.01},
        "confirmation": {"race_ms": {}, "duel_ms": paired} | undisturbed,
        "shapes": [],
        "effects": [],
        "environment": {"device": "An imaginary device"},
    }
    summary |= fields
    loading = BACKENDS[summary["backend"]].loading(Path(summary["engine"]))
    return {"study": summary, "trials": trials, "loading": loading}


def choice(kind, name, children=(), **place):
    descriptor = {"backend": "trtexec", "kind": kind, "parameters": {}, "name": name}
    return {"descriptor": descriptor, "children": list(children)} | place


def policy(*parts):
    write_json(Path("policy.json"), {"format": 1, "model": choice("route", "model", parts)})
    return "policy.json"


def mixed(name="model", **fields):
    trials = [
        trial({}, 10, loss=0.0),
        trial({"-a": "on"}, 8, loss=0.002),
        trial({"-b": "on"}, 4, "inaccurate", loss=0.5, reason="too far off"),
        trial({"-c": "on"}, status="failed", reason="crashed"),
        trial({"-d": "on", "-screened_part": "1"}, 2, eligible=False),
        trial({"-e": "on"}, 12, loss=0.0),
    ]
    return study(trials, name, **fields)


def prepared(name, shapes, layout=None, **config):
    """Writes a study's working files, with no more of a workload than the first release had."""
    profiles = {key: {"min": dims, "opt": dims, "max": dims} for key, dims in shapes.items()}
    ports = {"inputs": dict.fromkeys(shapes, "float32"), "outputs": {"y": "float32"}}
    workload = {"details": ports | {"profiles": profiles} if shapes else {}}
    workload |= {"layout": layout} if layout else {}
    run = Results().run_of(name)
    write_json(run.workload, {"workload": workload})
    write_json(run.request, {"config": config})


def sweep(count, name="model"):
    """The first routes of a full sweep of 14 switches. One halves the time, and two crash."""
    random, knobs = Random(0), [f"-optimizer:switch_{number}" for number in range(14)]
    trials = []
    for switches in islice(product((False, True), repeat=len(knobs)), count):
        changes = {knob: "on" for knob, on in zip(knobs, switches, strict=True) if on}
        time_ms = (5 if switches[-1] else 10) * (1.2 if switches[-2] else 1)
        loss = 10 ** random.uniform(-6, -1.8) if changes else 0.0
        measured = {"loss": loss, "noise": 0.01, "build_s": 30.0, "engine_bytes": 10**7}
        time_ms *= random.lognormvariate(0, 0.01)
        if all(switches[-5:-3]):
            reason = f"no tactic at {random.getrandbits(40):#x}"
            trials.append(trial(changes, status="failed", reason=reason))
        elif loss > 0.01:
            reason = f"output 'y' has a cos loss of {loss:.3g}, over 0.01"
            trials.append(trial(changes, time_ms, "inaccurate", reason=reason, **measured))
        else:
            trials.append(trial(changes, time_ms, **measured))
    return study(trials, name)
