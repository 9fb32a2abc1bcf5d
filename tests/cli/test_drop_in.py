"""`routetune trtexec` beside the stand-in's own tuner, which reads and writes the same cache."""

import json
import os
import signal

import pytest

from routetune.backends.trtexec.cache import Cache
from routetune.backends.trtexec.tuner import Tuner
from routetune.cli.sweep import Sweep
from routetune.errors import ConfigError
from routetune.study.apart import probed
from routetune.validation import checked
from tests.project import REFERENCES

ROUTES = "'--tuneBuildRoutes=-a=[off|on] -b=[off|on] -c=[off|on] -d=[off|on]'"
CHECKED = " ".join([*REFERENCES, "--accuracyThreshold=0.1"])


def route_of(path):
    return json.loads(path.read_text())["route"]


def test_it_continues_trtexecs_sweep_and_leaves_trtexecs_files(shell):
    shell.script |= {
        "factors": {"-a=on": 0.8, "-b=on": 0.9, "-c=on": 0.5},
        "losses": {"-c=on": 0.5},
        "faults": {"-d=on": "SIGSEGV"},
    }
    flags = f"--onnx=model.onnx {ROUTES} {CHECKED} --tuningSearch=mixed --saveEngine=e.plan"
    shell(f"trtexec {flags} --tuningCacheFile=whole.json")
    shell.script["stop_after"] = 4
    shell(f"trtexec {flags} --saveAllEngines")
    begun = shell.rows()
    with (shell.folder / "best_config.json").open("a") as cache:
        cache.write('{"iter":4,"build_ro')
    (shell.folder / "e.plan.iter0").write_text("trtexec's own")
    shell.new_builds()

    output = shell("routetune trtexec --continue")

    assert "4 routes are taken from best_config.json" in output
    assert shell.new_builds() == ["", "-a=on", "-a=on -b=on"]  # the verdict needs the default's
    assert shell.statuses["-c=on"] == "inaccurate"
    assert shell.statuses["-d=on"] == "failed"
    ours, theirs = shell.rows(), shell.rows("whole.json")
    assert ours[:4] == begun
    assert [{key: row[key] for key in theirs[0]} for row in ours] == theirs
    engine = shell.folder / "e.plan"
    assert engine.read_bytes() == (shell.folder / shell.study["engine"]).read_bytes()
    assert shell.changes(route_of(engine)) == "-a=on -b=on"
    assert route_of(shell.folder / "e.plan.iter8") == ours[8]["build_route"]
    assert (shell.folder / "e.plan.iter0").read_text() == "trtexec's own"


def test_trtexec_continues_a_sweep_that_was_interrupted(shell):
    shell.script |= {"factors": {"-a=on": 0.8}, "faults": {"-b=on": "hang"}}
    (shell.folder / "routes.txt").write_text("-a=[off|on]  # a remark\r\n-b=[off|on]\n-c=[off|on]")
    (shell.folder / "best_config.json").write_text("an earlier sweep")
    (shell.folder / "e.plan").write_text("an earlier engine")
    flags = ["--onnx=model.onnx", "--tuneBuildRouteFile=routes.txt", "--saveEngine=e.plan"]
    process = shell.spawn("routetune", "trtexec", *flags, "--tuningTimeOut=-1", "--", "-c2")
    shell.wait_for(lambda: shell.calls("hang") and len(shell.stored("trials/*.json")) == 3, process)

    process.send_signal(signal.SIGTERM)

    output = process.communicate(timeout=300)[0]
    assert process.returncode == 130, output
    assert "best so far  -a=on" in output
    assert set(shell.busy()) == {"0", "1"}
    assert (shell.folder / "e.plan").read_text() == "an earlier engine"
    assert (shell.folder / "best_config.json.1").read_text() == "an earlier sweep"
    # Route 3 is measured too, but trtexec would take its row for that of route 2.
    assert [shell.changes(row["build_route"]) for row in shell.rows()] == ["", "-c=on"]
    shell.script["faults"] = {}
    shell.new_builds()
    assert "Best iteration: -a=on -b=off -c=off" in shell("trtexec --continue")
    assert shell.new_builds() == ["-a=on", "-b=on"]


def test_a_dry_run_lists_routes_and_writes_nothing(shell):
    flags = "'--tuneBuildRoutes=-a=[on|off] -b=on' --tuningSearch=full --dryRun"
    assert shell(f"routetune trtexec bin/trtexec {flags}").splitlines()[1:] == [
        "[0]:-a=on -b=on",
        "[1]:-a=off -b=on",
    ]
    assert not shell.new_builds()
    assert not shell.results.exists()
    assert not (shell.folder / "best_config.json").exists()


def test_a_command_that_does_not_tune_goes_to_trtexec(shell):
    assert shell("routetune trtexec --helpBuildRoute") == shell("trtexec --helpBuildRoute")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--continue --fp16", "remove --fp16"),
        ("--continue", "Cannot read best_config.json"),
        ("--continue --tuningCacheFile=model.onnx", "model.onnx is not a tuning cache"),
        (f"{ROUTES} --tuneBuildRouteFile=x", "not both"),
        (f"{ROUTES} --tuningSearch=ful", "Did you mean 'full'"),
        (f"{ROUTES} --tuningSearch=mixed --dryRun", "--dryRun cannot list mixed"),
        (f"{ROUTES} --tuningTimeOut=soon", "takes a whole number"),
        (f"{ROUTES} --saveEngine e.plan", "--saveEngine needs a value"),
        (f"{ROUTES} --saveAllEngines", "--saveEngine"),
        (f"{ROUTES} --saveEngine=no/e.plan", "folder is missing"),
        (f"{ROUTES} --saveEngine=bin", "not a regular file"),
        (f"{ROUTES} --onnx=model.onnx --saveEngine=./model.onnx", "a file that the study reads"),
        (f"{ROUTES} --saveEngine=best_config.json", "would both write"),
        (f"{ROUTES} --saveEngine=e --exportTimes=e", "would both write"),
        (f"{ROUTES} --accuracyAlgorithm=cos --accuracyThreshold=0.99", "write 0.01"),
        (f"{ROUTES} --accuracyThreshold=nan", "takes a number"),
        (f"{ROUTES} --onnx=other.onnx", "not a file"),
        (f"{ROUTES} --device=2", "not among the 2 visible"),
        (f"./nothing {ROUTES}", "not a program"),
    ],
)
def test_a_faulty_command_is_refused_before_it_starts(shell, refusal, flags, cause):
    assert cause in refusal(f"routetune trtexec {flags}")
    assert not shell.results.exists()


def test_gpus_of_two_models_are_refused(shell, refusal):
    shell.install_gpus("Big", "Small")
    assert "differ (Big, Small)" in refusal(f"routetune trtexec {ROUTES}")


def test_the_rows_of_another_tuner_or_model_are_refused(shell, monkeypatch):

    shell(f"trtexec --onnx=model.onnx {ROUTES}")
    monkeypatch.chdir(shell.folder)
    for name, value in shell.env.items():
        monkeypatch.setenv(name, value)
    cache = Cache.read(shell.folder / "best_config.json")
    tuner = Tuner.of(["--continue"]).continued(cache.header)
    with probed(checked(tuner.config())) as run:
        with pytest.raises(ConfigError, match=r"of tuner 0\.9"):
            Sweep(tuner, Cache(cache.header | {"tuner_version": "0.9"}, cache.rows)).take_in(run)
        assert Sweep(tuner, cache).take_in(run) == 5
        os.utime("best_config.json", (0, 0))
        with pytest.raises(ConfigError, match=r"model\.onnx is newer"):
            Sweep(tuner, cache).take_in(run)
