"""How the workflow uses many devices, with a stand-in trtexec whose builds sleep for 6 s."""

import json
import subprocess
import sys
import time
from contextlib import nullcontext

from benchmarks.runs import fresh_project, measured_run, table
from tests.slurm.cluster import on_cluster, slurm

BUILD_S = 6
FACTORS = {"-k3=on": 0.8, "-k20=on": 0.9, "-k41=on": 0.95, "-k7=on": 1.4, "-k50=on": 1.1}


def slots(count, search, knobs, cluster=False, **config):
    with fresh_project() as project, slurm() if cluster else nullcontext():
        switches = {f"-k{number}": ["off", "on"] for number in range(knobs)}
        project.use_trtexec(knobs=switches, factors=FACTORS, noise=0.01, build_s=BUILD_S)
        project.env["CUDA_VISIBLE_DEVICES"] = ",".join(map(str, range(count)))
        arguments = on_cluster(count) if cluster else ["--resources", f"gpu={count}"]
        if cluster:
            del project.env["CUDA_VISIBLE_DEVICES"]
        cost = measured_run(project, *arguments, cores=2 * count, search=search, **config)
        project.assert_no_device_was_shared()
        spans = [span for device in project.busy().values() for span in device]
        serial = len(spans) * _one_build(project)
    busy = sum(end - start for start, end in spans) / (count * cost.wall_s)
    where = f"{count} SLURM GPUs" if cluster else f"{count} slots"
    figures = [f"{serial:.0f} s", f"{cost.wall_s:.0f} s", f"{serial / cost.wall_s:.2f}x"]
    return [f"{where}, `{search}`", len(spans), *figures, f"{busy:.0%}"]


def _one_build(project):
    """Every turn of a serial loop takes the same, so one stands for them all."""
    (project.folder / "script.json").write_text(json.dumps(project.script))
    flags = ["--setBuildRoute=-k0=on", "--saveEngine=engine", "--tuningResultFile=result"]
    began = time.perf_counter()
    subprocess.run([*project.config["trtexec"], *flags], cwd=project.folder, env=project.env)
    return time.perf_counter() - began


CASES = {
    "fast": lambda: slots(4, "fast", 95),
    "auto": lambda: slots(8, "auto", 200),
    "slurm": lambda: slots(4, "fast", 243, cluster=True, seconds_per_job=60),
}

if __name__ == "__main__":
    header = ["Run", "Builds", "In series", "Wall", "Speedup", "Devices building"]
    table(header, (CASES[name]() for name in sys.argv[1:] or CASES))
