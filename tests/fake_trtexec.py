"""Stands in for trtexec: speaks its child protocol, and behaves as a JSON script says.

The script is the file that FAKE_TRTEXEC names. Every call is appended to calls.jsonl beside it.
    knobs      {name: [default, other values...]}
    factors    {"-a=on": 0.8}: each multiplies the default route's 10 ms
    help       {"-a": "Use fast math."}
    losses     {"-a=on": 0.5}, of each output that --loadRefOutputs names
    skipped    ["ids"]: outputs of a type that trtexec does not compare
    unreported ["-a=on"]: routes that come back with no losses
    faults     {"-a=on": "segv"}; the key "" is for every build
    megabytes  {"-a=on": 20000}: in a SLURM job that has less, the build is killed
    luck       0.015: how far builds of one route differ. An engine keeps its own. See `seed`.
    noise, build_s, version, gpu, broken (every call fails, printing this)
    unknown    flags that it does not take, beside those that TensorRT 11 has dropped
    stop_after the rows after which its own tuner, fake_tuner.py, stops
"""

import json
import os
import random
import signal
import sys
import time
from pathlib import Path

SCRIPT = Path(os.environ["FAKE_TRTEXEC"])
script = json.loads(SCRIPT.read_text())
flags = dict(word.partition("=")[::2] for word in sys.argv[1:])
REFERENCED = [
    item.rpartition(":")[0].strip("'")
    for word in sys.argv[1:]
    if word.startswith("--loadRefOutputs=")
    for item in word.partition("=")[2].split(",")
]
HELP = "\n".join(f"  --flag{number}    A line of the help" for number in range(7))
DROPPED = ("--fp16", "--bf16", "--int8", "--fp8", "--int4", "--best")  # by TensorRT 11


def note(event, **facts):
    device = os.environ.get("CUDA_VISIBLE_DEVICES")
    row = {"event": event, "at": time.time(), "device": device, "argv": sys.argv[1:], **facts}
    row["job"] = os.environ.get("SLURM_JOB_ID")
    with SCRIPT.with_name("calls.jsonl").open("a") as calls:
        calls.write(json.dumps(row) + "\n")


def refuse(error):
    print(HELP, flush=True)
    print(f"[01/05/2027-12:00:00] [E] {error}", file=sys.stderr, flush=True)
    print("&&&& FAILED TensorRT.trtexec #", *sys.argv)
    sys.exit(1)


def check_flags():
    for flag in flags.keys() & {*DROPPED, *script.get("unknown", [])}:
        refuse(f"Unknown option: {flag} {flags[flag]}")
    if REFERENCED and "--loadInputs" not in flags:
        refuse("--loadRefOutputs requires --loadInputs to be specified.")
    limited = float(flags.get("--accuracyThreshold", 0)) > 0
    if REFERENCED and not limited and "--helpBuildRoute" not in flags:
        refuse("--accuracyThreshold (with a positive value) is required with --loadRefOutputs.")


def print_knobs():
    options = [
        {
            "option": name,
            "allowed_values": f"{name}=[{'|'.join(values)}]",
            "default_value": values[0],
            "help": script.get("help", {}).get(name, ""),
        }
        for name, values in script["knobs"].items()
    ]
    print(json.dumps({"tuner_version": "1.0", "tuner_options": options}, indent=2))


def misbehave(fault):
    print(f"last words before {fault}", flush=True)
    if fault == "hang":
        import subprocess  # only here and below, since it is a third of a call's time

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


def use_memory(route, needed):
    import subprocess

    job = subprocess.check_output(["scontrol", "-o", "show", "job", os.environ["SLURM_JOB_ID"]])
    megabytes = int(job.split(b"MinMemoryNode=")[1].split(b"M")[0])
    note("memory", route=route, megabytes=megabytes)
    if megabytes < needed:
        misbehave("SIGKILL")


def build(route):
    note("build", route=route)
    for change in script.get("megabytes", {}).keys() & route.split():
        use_memory(route, script["megabytes"][change])
    time.sleep(script.get("build_s", 0))
    for change, fault in script.get("faults", {}).items():
        if not change or change in route.split():
            misbehave(fault)
    # As with TensorRT, no two builds give the same bytes.
    engine = {"route": route, "salt": random.random(), "luck": luck_of(route)}
    Path(flags["--saveEngine"]).write_text(json.dumps(engine))
    note("built", route=route)
    return engine


def luck_of(route):
    """It follows from how often the route has been built, so that a test always sees the same."""
    if not script.get("luck"):
        return 1
    rows = map(json.loads, SCRIPT.with_name("calls.jsonl").read_text().splitlines())
    count = sum(row["event"] == "build" and row["route"] == route for row in rows)
    seed = f"{script.get('seed')} {route} {count}"
    return random.Random(seed).lognormvariate(0, script["luck"])


def load(path):
    if not Path(path).exists():
        sys.exit(f"[E] Error opening engine file: {path}")
    engine = json.loads(Path(path).read_text())
    route = engine["route"]
    note("load", route=route)
    if set(route.split()) & set(script.get("crashes_on_load", [])):
        misbehave("SIGSEGV")
    return engine


def losses_of(route):
    if set(route) & set(script.get("unreported", [])):
        return {}
    skipped = set(REFERENCED) & set(script.get("skipped", []))
    for _ in skipped:
        print("[W] Unsupported data type for accuracy validation: 8")
    loss = sum(script.get("losses", {}).get(change, 0) for change in route)
    return {name: loss for name in REFERENCED if name not in skipped}


def main():
    if "broken" in script:
        sys.exit(script["broken"])
    print(f"&&&& RUNNING TensorRT.trtexec [TensorRT v{script.get('version', 110300)}] [b99]")
    if "--help" in flags:
        return print(HELP)
    check_flags()
    if "--helpBuildRoute" in flags:
        return print_knobs()
    if {"--tuneBuildRoutes", "--continue"} & set(flags):
        from fake_tuner import tune

        return tune(sys.argv, script["knobs"], script.get("stop_after"))
    print(f"[I] Selected Device: {script.get('gpu', 'Imaginary GPU')}", flush=True)
    loading = "--loadEngine" in flags
    engine = load(flags["--loadEngine"]) if loading else build(flags["--setBuildRoute"])
    route = engine["route"].split()
    ms = 10 * engine.get("luck", 1) * random.lognormvariate(0, script.get("noise", 0))
    for change in route:
        ms *= script.get("factors", {}).get(change, 1)
    losses = losses_of(route)
    failed = any(loss >= float(flags["--accuracyThreshold"]) for loss in losses.values())
    losses = {name: None if loss != loss else loss for name, loss in losses.items()}
    result = {"gpu_time_ms": ms, "accuracy_failed": failed, "accuracy_loss": losses}
    Path(flags["--tuningResultFile"]).write_text(json.dumps(result))
    sys.exit(int(failed))


main()
