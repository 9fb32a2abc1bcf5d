"""What a study answers while other programs want the cores, and once they have gone."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from benchmarks import real_models
from benchmarks.runs import fresh_project, measured_run, table
from routetune.space.route import spell

CORES = len(os.sched_getaffinity(0))
# Under load, both of these look faster than the default, and neither is.
LOAD_DEPENDENT = f"-threads=[1|{CORES}] -spin=[on|off]"
STUDIES = {
    "Threads": LOAD_DEPENDENT,
    "Threads and int8": f"{LOAD_DEPENDENT} -precision=[keep|int8]",
}
SPIN = "import sys, time\nend = time.time() + float(sys.argv[1])\nwhile time.time() < end: pass"


@contextmanager
def load(seconds: float) -> Iterator[None]:
    """A process that computes, for each core."""
    command = [sys.executable, "-c", SPIN, str(seconds)]
    rivals = [subprocess.Popen(command) for _ in range(CORES)]
    try:
        yield
    finally:
        for rival in rivals:
            rival.kill()
            rival.wait()


def rows(name: str, *runs: tuple[str, float]) -> Iterator[list]:
    with fresh_project() as project:
        config = real_models.resnet18(project.folder) | {"search": "fast", "routes": STUDIES[name]}
        for label, seconds in runs:
            with load(seconds):
                cost = measured_run(project, cores=CORES, **config)
            study = project.study
            winner = f"`{spell(study['changes'])}`" if study["changes"] else "The default"
            busy = [study["busy_trials"], "Yes" if study["confirmation"]["busy"] else "No"]
            yield [name, label, winner, f"{study['speedup']:.2f}x", *busy, f"{cost.wall_s:.0f} s"]


def main() -> None:
    lasting, gone = ("All the time", 3600), ("None, in a rerun", 0)
    cases = [
        ("Threads", ("None", 0)),
        ("Threads", ("For the first 40 s", 40)),
        ("Threads and int8", lasting, gone),
    ]
    header = ["Knobs", "Load", "Winner", "Speedup", "Busy trials", "Busy verdict", "Wall"]
    table(header, (row for case in cases for row in rows(*case)))


if __name__ == "__main__":
    main()
