"""Stands in for trtexec: speaks its child protocol, and behaves as a JSON script says.

The script is the file that FAKE_TRTEXEC names. Every call is appended to calls.jsonl beside it.
    knobs      {name: [default, other values...]}
    factors    {"-a=on": 0.8}: each multiplies the default route's 10 ms
    losses     {"-a=on": 0.5}
    faults     {"-a=on": "segv"}; the key "" is for every build
    noise, build_s, version, gpu, broken (every call fails, printing this)
    stop_after the rows after which its own tuner, fake_tuner.py, stops
"""

import json
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

SCRIPT = Path(os.environ["FAKE_TRTEXEC"])
script = json.loads(SCRIPT.read_text())
flags = dict(word.partition("=")[::2] for word in sys.argv[1:])


def note(event, **facts):
    device = os.environ.get("CUDA_VISIBLE_DEVICES")
    row = {"event": event, "at": time.time(), "device": device, "argv": sys.argv[1:], **facts}
    row["job"] = os.environ.get("SLURM_JOB_ID")
    with SCRIPT.with_name("calls.jsonl").open("a") as calls:
        calls.write(json.dumps(row) + "\n")


def print_knobs():
    print(f"&&&& RUNNING TensorRT.trtexec [TensorRT v{script.get('version', 110300)}] [b99]")
    print(f"[I] Selected Device: {script.get('gpu', 'Imaginary GPU')}")
    options = [
        {
            "option": name,
            "allowed_values": f"{name}=[{'|'.join(values)}]",
            "default_value": values[0],
            "help": "",
        }
        for name, values in script["knobs"].items()
    ]
    print(json.dumps({"tuner_version": "1.0", "tuner_options": options}, indent=2))


def misbehave(fault):
    print(f"last words before {fault}", flush=True)
    if fault == "hang":
        child = subprocess.Popen(["sleep", "600"], start_new_session=True)
        note("hang", pids=[os.getpid(), child.pid])
        time.sleep(600)
    elif fault == "half":
        Path(flags["--tuningResultFile"]).write_text('{"gpu_time_ms": 1.')
        sys.exit(0)
    elif fault == "lose the driver":
        SCRIPT.write_text(json.dumps(script | {"broken": "something unheard of"}))
    elif fault.startswith("SIG"):
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        os.kill(os.getpid(), getattr(signal, fault))
    sys.exit(1)


def build(route):
    note("build", route=route)
    time.sleep(script.get("build_s", 0))
    for change, fault in script.get("faults", {}).items():
        if not change or change in route.split():
            misbehave(fault)
    # As with TensorRT, no two builds give the same bytes.
    Path(flags["--saveEngine"]).write_text(json.dumps({"route": route, "salt": random.random()}))
    note("built", route=route)
    return route


def load(path):
    route = json.loads(Path(path).read_text())["route"]
    note("load", route=route)
    if set(route.split()) & set(script.get("crashes_on_load", [])):
        misbehave("SIGSEGV")
    return route


def main():
    if "broken" in script:
        sys.exit(script["broken"])
    if "--helpBuildRoute" in flags:
        return print_knobs()
    if {"--tuneBuildRoutes", "--continue"} & set(flags):
        from fake_tuner import tune

        return tune(sys.argv, script["knobs"], script.get("stop_after"))
    loading = "--loadEngine" in flags
    route = (load(flags["--loadEngine"]) if loading else build(flags["--setBuildRoute"])).split()
    ms = 10 * random.lognormvariate(0, script.get("noise", 0))
    for change in route:
        ms *= script.get("factors", {}).get(change, 1)
    loss = sum(script.get("losses", {}).get(change, 0) for change in route)
    checked = "--accuracyThreshold" in flags
    failed = checked and loss > float(flags["--accuracyThreshold"])
    losses = {"y": None if loss != loss else loss} if checked else {}
    result = {"gpu_time_ms": ms, "accuracy_failed": failed, "accuracy_loss": losses}
    Path(flags["--tuningResultFile"]).write_text(json.dumps(result))
    sys.exit(int(failed))


main()
