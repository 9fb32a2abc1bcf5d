import json
from collections import Counter

import pytest

from tests import kernels
from tests.kernels import QUICK, over_x


def jobs_of_wave(project, wave):
    (plan,) = project.results.glob(f".runs/*/*/plan-{wave}.json")
    return [len(job["entries"]) for job in json.loads(plan.read_text())["jobs"]]


def test_the_example_is_tuned_and_a_wider_search_reuses_it(project):
    output = kernels.use_example(project, "opencl").run(launch="rapid", search="full")
    assert "rapid over a global size of 40x24 gives 6 local sizes, of which 5 can" in output
    (log,) = project.results.glob(".runs/*/logs/probe.log")
    assert "x 1, 2, 8; y 1, 2; z 1" in log.read_text()
    assert list(project.statuses.values()) == ["ok"] * 6
    assert jobs_of_wave(project, 1) == [5]

    row, changes = kernels.table(project), project.study["changes"]
    assert (row["kernel"], row["shapes"]) == ("transpose", {"dst": [40, 24], "src": [24, 40]})
    assert row["device"] == project.study["environment"]["device"]
    size = [int(changes[f"-local_{axis}"]) for axis in "xy"] if changes else None
    assert row["local_size"] == size
    line = ";".join(map(str, [row["key"], *([*size, 1] if size else [0, 0, 0])]))
    assert (project.results / "transpose/best/cltuner.csv").read_text() == f"lws\n{line}\n"

    before = {path: path.read_bytes() for path in project.stored("trials/*")}
    project.run(
        "results/transpose/routes/2.json", "results/transpose/routes/3.json", launch="normal"
    )
    after = {path: path.read_bytes() for path in project.stored("trials/*")}
    assert before.items() < after.items() and len(after) == len(before) + 2
    assert project.trial(3)["route"] == "-local_y=1 -local_x=5"


@pytest.mark.thorough
def test_a_size_that_crashes_hangs_or_is_wrong_spoils_no_other(project):
    body = """
        if (size == 3) *(__global volatile int *)(size_t)(n & 8) = 1;
        if (size == 5) while (((__global volatile float *)x)[i] == 0);
        if (i < n) x[i] = size == 7 && i == 9 ? 2 : 1;
    """
    kernel = over_x(project.folder, body, guards_bounds=True)
    project.run(
        kernel=kernel,
        launch="exhaustive",
        routes="-local_x=[2|3|4|5|6|7|8]",
        search="full",
        timing=QUICK,
        budget={"seconds_per_build": 6},
    )
    assert {changes[9:]: status for changes, status in project.statuses.items()} == {
        **dict.fromkeys(["", "2", "4", "6", "8"], "ok"),
        **{"3": "failed", "5": "timeout", "7": "inaccurate"},
    }
    crash = project.trial(1)
    assert "Segmentation fault" in crash["reason"]
    assert "fresh process" in crash["log_tail"]
    assert kernels.table(project)["local_size"][0] % 2 == 0


def test_trials_of_any_back_end_can_share_a_job(project):
    (project.folder / "sitecustomize.py").write_text(
        "from routetune.backends.base import Workload\n"
        "Workload.per_job = property(lambda self: 2, lambda self, value: None)\n"
    )
    project.env["PYTHONPATH"] = f"{project.folder}:{project.env.get('PYTHONPATH', '')}"
    project.use_trtexec(faults={"-d=on": "SIGSEGV"}, factors={"-c=on": 0.5}).run()
    assert Counter(project.statuses.values()) == {"ok": 4, "failed": 1}
    assert project.study["changes"] == {"-c": "on"}
    assert sorted(jobs_of_wave(project, 1))[-1] == 2
    assert len(list(project.results.glob(".runs/*/*/timings/*.json"))) == 5
