"""Result folders with given figures."""

from routetune.files import write_json
from routetune.space.route import Route
from routetune.study.store import files_in

ENVIRONMENT = {"device": "A processor", "threads": "1", "onnxruntime": "1.32.0"}
LIMIT = {"algorithm": "cos", "threshold": 0.01}
INT8 = {"-precision": "int8"}


def timings(ms, noise=0.01):
    return [ms * (1 + noise * step) for step in (-1, 1, 0, -1, 1, 0)]


def _unloadable(folder):
    for name in ("model.onnx", "load.py", "options.json"):
        (folder / name).write_text("engine.")


def _engine(folder, loss, build=_unloadable):
    folder.mkdir(parents=True)
    build(folder)
    accuracy = {"losses": {"y": {"cos": loss, "l2": 2 * loss, "relative": 0.03}}, "fault": None}
    return {"format": 1, "files": files_in(folder), "accuracy": accuracy}


def deliver(
    folder, ms=1.0, speedup=2.0, loss=0.001, model="0" * 16, settings=(), build=_unloadable, **study
):
    tuned = {
        "name": folder.parent.name,
        "backend": "onnxruntime",
        "mode": "tuning",
        "settings": {"model": "net.onnx", "accuracy": LIMIT, "threads": 1} | dict(settings),
        "shapes": {"x": dict.fromkeys(("min", "opt", "max"), (4, 32))},
        "route": INT8,
        "default_route": {},
        "lossy": True,
        "faster": True,
        "speedup": speedup,
        "speedup_interval": [(speedup or 1) / 1.03, (speedup or 1) * 1.03],
        "best_ms": ms,
        "times_ms": timings(ms),
        "search_ms": ms,
        "busy": None,
        "environment": ENVIRONMENT,
    }
    source = {"model": "net.onnx", "places": [], "content": model, "digest": model}
    manifest = _engine(folder, loss, build) | {"source": source, "study": tuned | study}
    write_json(folder / "manifest.json", manifest)
    return folder


def deliver_as_the_first_release(results, ms=1.0):
    """Its manifest has only the files and the losses, and its run's folder has a random name."""
    write_json((best := results / "net/best") / "manifest.json", _engine(best, 0.001))
    config = {"inputs": ["samples/0.npz"], "accuracy": LIMIT, "model": "net.onnx", "name": "net"}
    config |= {"routes": "-precision=[keep|int8]", "backend": "onnxruntime", "threads": 1}
    write_json(results / ".runs/298a6e470a38/request.json", {"config": config, "name": "net"})
    duel = {Route().id: timings(2 * ms), Route.of(INT8).id: timings(ms)}
    study = {"name": "net", "backend": "onnxruntime", "verdict": "faster", "mode": "tuning"}
    study |= {"best_route": "-precision=int8", "changes": INT8, "fixed": {}, "builds": 2}
    study |= {"baseline_ms": 2 * ms, "best_ms": ms, "speedup": 2, "speedup_interval": [1.9, 2.1]}
    study |= {"engine": "results/net/best/model.onnx", "objective": "median"}
    study |= {"accuracy": {"metric": "cos", "loss": 0.001, "threshold": 0.01}}
    study |= {"confirmation": {"race_ms": {}, "duel_ms": duel}, "environment": ENVIRONMENT}
    write_json(results / "summary.json", {"format": 1, "studies": [study], "failures": []})
    return best
