"""Kills a search again and again, and checks that it ends as an undisturbed one does."""

import json
import os
import signal
import time
from contextlib import suppress


def kill_at_random(project, kills, random, knobs=8):
    """Gives the number of kills that met a live run, and of builds that were repeated."""
    switches = {f"-k{number}": ["off", "on"] for number in range(knobs)}
    project.use_trtexec(knobs=switches, factors={"-k0=on": 0.8, "-k1=on": 0.9}, build_s=0.2)
    landed = 0
    while landed < kills:
        finished = {path.name: path.read_bytes() for path in project.stored("trials/[!.]*")}
        begun = len(project.calls("build"))
        process = project.start(search="mixed")
        # By the run's own progress, so that it is still at work however fast the machine is.
        wanted = begun + random.choice([0, 1, 1, 2])
        while process.poll() is None and len(project.calls("build")) < wanted:
            time.sleep(0.02)
        time.sleep(random.uniform(0, 0.4 if wanted > begun else 2))
        if process.poll() is not None:
            assert process.returncode == 0, process.stdout.read()
            break
        with suppress(ProcessLookupError):
            # Snakemake alone leaves its jobs running; its process group takes them with it.
            random.choice([os.kill, os.killpg])(process.pid, signal.SIGKILL)
        process.wait()
        landed += 1
        stored = {path.name: path.read_bytes() for path in project.stored("trials/[!.]*")}
        assert finished.items() <= stored.items()
        for path in project.results.glob("[!.]*/routes/[!.]*.json"):
            json.loads(path.read_text())
    project.run()

    expected = ["", *(f"{name}=on" for name in reversed(switches)), "-k0=on -k1=on"]
    assert project.statuses == dict.fromkeys(expected, "ok")
    assert project.study["changes"] == {"-k0": "on", "-k1": "on"}
    engine = json.loads((project.folder / project.study["engine"]).read_text())
    assert engine["route"] == project.study["best_route"]
    repeated = len(project.new_builds()) - len(expected)
    assert repeated <= 2 * landed  # two devices, so two builds in flight
    return landed, repeated
