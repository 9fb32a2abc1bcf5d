"""The parent side of the stand-in trtexec: a serial sweep that writes and continues a cache.

It shares no code with routetune. Like trtexec 11.5, it restarts from the header's argv, refuses a
malformed row, takes the number of rows for the next index, and reads phase 1 back by position.
"""

import json
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path

OWN = ("--tun", "--saveEngine", "--saveAllEngines", "--continue")
KINDS = {"iter": int, "build_route": str, "crash": bool, "error_message": str}


def flags_of(words):
    return dict(word.partition("=")[::2] for word in words)


def worked(row):
    return not row["crash"] and not row["error_message"] and row["gpu_time"] > 0


def routes(search, lists, defaults, rows):
    def every(names):
        return [dict(zip(names, one, strict=True)) for one in product(*map(lists.get, names))]

    if search == "full":
        yield from every(list(lists))
        return
    singles = [(k, v) for k in reversed(lists) for v in lists[k] if v != defaults[k]]
    yield from [{}, *({knob: value} for knob, value in singles)]
    if search == "mixed":
        better = {
            knob
            for (knob, _), row in zip(singles, rows[1:], strict=False)
            if worked(row) and row["gpu_time"] < rows[0]["gpu_time"]
        }
        yield from every([knob for knob in lists if knob in better]) if len(better) > 1 else ()


def measure(program, argv, index, route):
    child = [word for word in argv[1:] if not word.startswith(OWN)]
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "result.json")
        added = [
            f"--setBuildRoute={route}",
            f"--saveEngine={folder}/e",
            f"--tuningResultFile={file}",
        ]
        status = subprocess.run([sys.executable, "-S", program, *child, *added]).returncode
        result = json.loads(file.read_text()) if file.exists() else {}
    return {
        "iter": index,
        "build_route": route,
        "crash": not result,
        "error_message": f"child exited with status {status}" if status else "",
        "accuracy_loss": result.get("accuracy_loss") or None,
        "gpu_time": result.get("gpu_time_ms"),
    }


def tune(argv, knobs, stop_after):
    flags = flags_of(argv[1:])
    cache = Path(flags.get("--tuningCacheFile", "best_config.json"))
    if "--continue" not in flags:
        header = {"tuner_version": "1.0", "tuning_expr": flags["--tuneBuildRoutes"], "argv": argv}
        cache.write_text(json.dumps(header) + "\n")
    header, *rows = map(json.loads, cache.read_text().splitlines())
    assert all(type(row[key]) is kind for row in rows for key, kind in KINDS.items())
    terms = flags_of(header["tuning_expr"].split(" "))
    lists = {knob: form.strip("[]").split("|") for knob, form in terms.items()}
    defaults = {k: knobs[k][0] if "[" in form else form for k, form in terms.items()}
    search = flags_of(header["argv"]).get("--tuningSearch", "fast")
    for index, changes in enumerate(routes(search, lists, defaults, rows)):
        if index >= len(rows) != stop_after:
            route = " ".join(f"{knob}={value}" for knob, value in (defaults | changes).items())
            rows.append(measure(argv[0], header["argv"], index, route))
            with cache.open("a") as stream:
                print(json.dumps(rows[-1]), file=stream)
    best = min(filter(worked, rows), key=lambda row: row["gpu_time"])
    print(f"Best iteration: {best['build_route']}")
