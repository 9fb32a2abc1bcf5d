import json
import os
import random
import shutil
import signal
import subprocess

import psutil
import pytest

from tests.kills import kill_at_random
from tests.project import thorough

ALL = ["", "-a=on", "-b=on", "-c=on", "-d=on"]


def test_a_route_that_crashes_hangs_or_half_answers_is_recorded(project):
    faults = {"-a=on": "SIGSEGV", "-b=on": "hang", "-c=on": "SIGKILL", "-d=on": "half"}
    knobs = project.script["knobs"] | {"-e": ["off", "on"]}
    project.use_trtexec(knobs=knobs, faults=faults, factors={"-e=on": 0.5})
    project.run(budget={"seconds_per_build": 8})

    assert project.study["changes"] == {"-e": "on"}
    trials = {next(iter(t["changes"])): t for t in map(project.trial, range(1, 6))}
    for knob, status, reason in [
        ("-a", "failed", "Segmentation fault"),
        ("-b", "timeout", "after 8 s"),
        ("-c", "failed", "out of memory"),
        ("-d", "failed", "half a result"),
    ]:
        assert trials[knob]["status"] == status
        assert reason in trials[knob]["reason"]
        assert f"last words before {faults[f'{knob}=on']}" in trials[knob]["log_tail"]
    assert not any(map(psutil.pid_exists, project.calls("hang")[0]["pids"]))

    # A failure is a result, and is kept. Only a timeout is worth another try, given more time.
    project.new_builds()
    project.script["faults"] = {}
    project.run(budget={"seconds_per_build": 60})
    assert project.new_builds() == ["-b=on"]
    project.run("--forceall")
    assert project.new_builds() == ["-a=on", "-c=on", "-d=on"]


def test_a_default_that_nothing_repairs_stops_the_run(project):
    output = project.use_trtexec(faults={"": "exit"}).run(ok=False)
    assert "The default route itself fails" in output
    assert "last words before exit" in output
    assert "None of 4 other routes works" in output
    assert set(project.new_builds()) == set(ALL)
    assert not project.stored("trials/*")
    project.script["faults"] = {}
    project.run()
    assert project.new_builds() == ALL


@pytest.mark.parametrize(
    "fault", ["lose the driver", *thorough("No space left on device", "SIGTERM")]
)
def test_a_broken_machine_is_no_mark_against_a_route(project, fault):
    project.use_trtexec(faults={"-b=on": fault}, factors={"-b=on": 0.5})
    project.run("--resources", "gpu=1", ok=False)
    assert project.statuses["-b=on"] == "skipped"
    assert "failed" not in project.statuses.values()
    project.script["faults"] = {}
    project.run()
    assert project.study["changes"] == {"-b": "on"}


@pytest.mark.thorough
def test_a_disk_that_really_fills_is_no_mark_against_a_route(project):
    project.results.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=20m", "tmpfs", str(project.results)]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("this user may not mount a small file system")
    try:
        process = project.use_trtexec(build_s=1, factors={"-a=on": 0.5}).start()
        project.wait_for(lambda: len(project.calls("build")) >= 2, process)
        with pytest.raises(OSError, match="No space"):
            (project.results / "ballast").write_bytes(bytes(30_000_000))
        process.communicate()
        assert process.returncode
        (project.results / "ballast").unlink()
        project.run()
        assert set(project.statuses.values()) == {"ok"}
        assert project.study["changes"] == {"-a": "on"}
    finally:
        subprocess.run(["umount", "--lazy", str(project.results)], check=True)


def test_ctrl_c_keeps_what_is_finished_and_the_next_run_carries_on(project):
    factors = dict.fromkeys(ALL[1:], 0.5)
    process = project.use_trtexec(build_s=1.5, factors=factors).start("--resources", "gpu=1")
    project.wait_for(lambda: len(project.calls("build")) == 3, process)
    os.killpg(process.pid, signal.SIGINT)
    output = process.communicate()[0]

    assert process.returncode
    assert "best so far" in output
    assert "Traceback" not in output
    assert sorted(project.statuses.values()) == ["ok", "ok", "skipped", "skipped", "skipped"]
    assert {row["reason"] for row in project.trials} == {"", "the run was interrupted"}
    assert project.study["best_so_far"]["time_ms"] == 5
    skipped = sorted(changes for changes, status in project.statuses.items() if status != "ok")
    project.new_builds()
    project.script["build_s"] = 0
    project.run()
    assert project.new_builds() == skipped


@pytest.mark.thorough
def test_a_proven_winner_outlasts_a_later_run_that_fails(project):
    project.use_trtexec(factors={"-a=on": 0.5}, faults={"-b=on": "SIGTERM"})
    project.run(routes="-a=[on|off]")
    proven = project.study
    project.run("results/model/routes/9.json", ok=False)
    assert project.study == proven
    project.run(routes="-a=[on|off] -b=[on|off]", ok=False)
    assert project.study["unfinished"] == "the run stopped at an error"
    for key in ("verdict", "changes", "speedup", "engine"):
        assert project.study[key] == proven[key]


def test_time_running_out_gives_a_verdict_and_the_next_run_carries_on(project):
    output = project.use_trtexec().run(budget={"seconds": 0.01})
    assert "budget.seconds ran out" in output
    assert project.new_builds() == [""]
    assert [row["reason"] for row in project.trials[1:]] == ["budget.seconds ran out"] * 4
    project.run(budget={"seconds": 600})
    assert project.new_builds() == ALL[1:]
    assert project.study["unfinished"] is None


def test_a_second_live_run_is_refused(project):
    first = project.use_trtexec(faults={"-a=on": "hang"}).start()
    project.wait_for(lambda: project.calls("hang"), first)
    assert "Another run is using" in project.run(ok=False)
    psutil.Process(project.calls("hang")[0]["pids"][0]).send_signal(signal.SIGSEGV)
    first.communicate()
    assert first.returncode == 0
    assert project.new_builds() == ALL


@pytest.mark.thorough
def test_random_kills_lose_nothing(project):
    assert kill_at_random(project, kills=5, random=random.Random(0), knobs=16)[0] == 5


def test_a_hung_build_ends_with_its_snakemake(project):
    process = project.use_trtexec(faults={"-a=on": "hang"}).start()
    project.wait_for(lambda: project.calls("hang"), process)
    hung = [psutil.Process(pid) for pid in project.calls("hang")[0]["pids"]]
    process.kill()
    assert psutil.wait_procs(hung, timeout=60)[1] == []


@pytest.mark.parametrize(
    ("method", "error", "message"),
    [
        ("trial", "KeyError('ours')", "internal error occurred: KeyError('ours')"),
        ("prepare", "MemoryError()", "ran out of memory"),
    ],
)
def test_a_fault_in_our_own_code_is_no_mark_against_a_route(project, method, error, message):
    (project.folder / "sitecustomize.py").write_text(
        "from routetune.backends.trtexec.backend import Trtexec\n"
        f"real = Trtexec.{method}\n"
        "def faulty(self, *arguments):\n"
        "    if not arguments or arguments[0].route == {'-a': 'on'}:\n"
        f"        raise {error}\n"
        "    return real(self, *arguments)\n"
        f"Trtexec.{method} = faulty\n"
    )
    paths = project.env.get("PYTHONPATH", "")
    project.env["PYTHONPATH"] = f"{project.folder}:{paths}"
    assert message in project.use_trtexec().run(ok=False, routes="-a=[on|off]")
    project.env["PYTHONPATH"] = paths
    project.run()
    assert project.statuses == {"": "ok", "-a=on": "ok"}


@pytest.mark.thorough
def test_damaged_results_and_engines_are_made_again(project):
    project.use_trtexec(factors={"-a=on": 0.5}).run(routes="-a=[on|off] -b=[on|off]")
    project.new_builds()
    best = project.folder / project.study["engine"]
    engine, trials = best.read_bytes(), project.trials

    next(project.results.glob(".runs/*/*/plan-0.json")).write_text("")
    project.run()

    best.write_bytes(engine[:5])
    (project.results / "model/routes/1.json").write_text("{")
    (project.results / "model/routes/2.json").unlink()
    project.run()
    assert (best.read_bytes(), project.trials, project.new_builds()) == (engine, trials, [])
    assert [project.trial(index)["index"] for index in range(3)] == [0, 1, 2]

    # An engine that is built again is another file, and must be timed again to be handed over.
    (record,) = project.stored(f"trials/{project.trial(1)['route_id']}.json")
    record.write_text(record.read_text()[:20])
    (stored,) = project.stored(f"engines/{project.trial(2)['route_id']}/engine.plan")
    stored.write_bytes(bytes(len(engine)))
    shutil.rmtree(best.parent)
    loads = len(project.calls("load"))
    project.run()
    assert project.new_builds() == ["-a=on", "-b=on"]
    assert len(project.calls("load")) > loads
    assert best.read_bytes() == stored.read_bytes() != engine
    assert json.loads(best.read_text())["route"] == project.study["best_route"]


def test_a_finalist_that_crashes_when_loaded_is_not_handed_over(project):
    project.use_trtexec(factors={"-a=on": 0.5, "-b=on": 0.8}, crashes_on_load=["-a=on"]).run()
    assert project.study["changes"] == {"-b": "on"}
