import json
import math
from itertools import pairwise

import pytest

from tests.project import REFERENCES


def test_mixed_combines_the_positive_knobs_and_no_others(project):
    knobs = {"-a": ["off", "on"], "-b": ["0", "1", "2"], "-bad": ["off", "on"]}
    knobs |= {"-inert": ["off", "on"], "-wrong": ["off", "on"]}
    factors = {"-a=on": 0.8, "-b=1": 0.9, "-b=2": 1.1, "-bad=on": 1.3, "-wrong=on": 0.5}
    project.use_trtexec(
        *REFERENCES,
        "--accuracyThreshold=0.1",
        knobs=knobs,
        factors=factors,
        losses={"-wrong=on": 0.2},
    )
    output = project.run("--resources", "gpu=2", search="mixed")

    assert [(row["index"], row["round"], row["changes"]) for row in project.trials] == [
        ("0", "1", ""),
        ("1", "1", "-wrong=on"),
        ("2", "1", "-inert=on"),
        ("3", "1", "-bad=on"),
        ("4", "1", "-b=1"),
        ("5", "1", "-b=2"),
        ("6", "1", "-a=on"),
        ("7", "2", "-a=on -b=1"),
        ("8", "2", "-a=on -b=2"),
    ]
    assert project.new_builds() == sorted(project.statuses)
    assert project.statuses["-wrong=on"] == "inaccurate"
    study = project.study
    assert study["verdict"] == "faster"
    assert study["best_route"] == "-a=on -b=1 -bad=off -inert=off -wrong=off"
    assert study["speedup"] == pytest.approx(1 / 0.72)
    assert study["builds"] == 9
    assert project.trial(7)["time_ms"] == pytest.approx(7.2)
    assert "1.39x faster" in output
    assert study["engine"] in output

    # The file that is handed over is one that was built and then timed again.
    engine = (project.folder / study["engine"]).read_text()
    assert engine in [path.read_text() for path in project.stored("engines/*/engine.plan")]
    assert json.loads(engine)["route"] == study["best_route"]
    assert study["best_route"] in [call["route"] for call in project.calls("load")]


def test_the_default_wins_where_nothing_helps(project):
    output = project.use_trtexec(factors={"-a=on": 1.2, "-b=on": 0.999}).run()
    assert (project.study["verdict"], project.study["speedup"]) == ("default", 1)
    assert "the default route is the best" in output
    assert (project.folder / project.study["engine"]).is_file()


@pytest.mark.thorough
def test_full_keeps_its_order_and_the_default_under_a_budget(project):
    routes = "-a=[on|off] -b=[on|off] -c=[on|off] -d=on"
    project.use_trtexec().run(search="full", routes=routes, budget={"builds": 3})
    assert [(row["index"], row["route"]) for row in project.trials] == [
        ("0", "-a=on -b=on -c=on -d=on"),
        ("1", "-a=on -b=on -c=off -d=on"),
        ("7", "-a=off -b=off -c=off -d=on"),
    ]
    assert len(project.new_builds()) == 3
    assert project.study["unfinished"] == "budget.builds ran out"
    output = project.run(budget={"builds": 8})
    assert project.study["unfinished"] is None
    assert "fixed     -d=on" in output


def test_constraints_rule_routes_out_without_a_build(project):
    project.use_trtexec().run(
        search="full", routes="-a=[off|on] -b=[off|on]", constraints=["not (-a == on and -b == on)"]
    )
    assert project.new_builds() == ["", "-a=on", "-b=on"]


@pytest.mark.thorough
def test_a_new_constraint_rules_out_the_stored_winner(project):
    project.use_trtexec(factors={"-a=on": 0.8, "-b=on": 0.9})
    project.run(search="full", routes="-a=[off|on] -b=[off|on]")
    project.run(search="auto", constraints=["not (-a == on and -b == on)"])
    assert project.study["changes"] == {"-a": "on"}


@pytest.mark.thorough
def test_one_index_is_a_target(project):
    project.use_trtexec(factors={"-c=on": 0.5})
    target = "results/model/routes/2.json"
    project.run(target)
    assert project.new_builds() == ["", "-c=on"]
    assert json.loads((project.folder / target).read_text())["time_ms"] == 5

    project.run(target, routes="-a=[on|off] -d=[on|off]")
    assert json.loads((project.folder / target).read_text())["changes"] == {"-a": "on"}
    assert "no route 9" in project.run("results/model/routes/9.json", ok=False)
    assert "no study 'modle'" in project.run("results/modle/routes/1.json", ok=False)


@pytest.mark.thorough
def test_a_late_index_builds_none_of_those_before_it(project):
    project.use_trtexec(knobs={f"-k{number}": ["off", "on"] for number in range(70)})
    project.run("results/model/routes/68.json")
    assert project.new_builds() == ["", "-k2=on"]


@pytest.mark.thorough
def test_auto_is_the_default_and_carries_on_from_other_searches(project):
    knobs = {f"-k{number}": ["off", "on"] for number in range(30)}
    project.use_trtexec(knobs=knobs, factors={"-k3=on": 0.8, "-k20=on": 0.9, "-k7=on": 1.4})
    project.run(budget={"builds": 4})
    earlier = project.new_builds()

    del project.config["search"]
    project.run(budget={"builds": 5})
    first = project.new_builds()
    assert len(first) in (4, 5)  # the last build is spent only if the others point to a new route
    assert (project.study["builds"], project.study["inherited"]) == (len(first), 4)
    project.run(budget={"builds": 60})
    builds = earlier + first + project.new_builds()
    assert len(builds) == len(set(builds)) == len(project.trials)
    assert project.study["changes"] == {"-k3": "on", "-k20": "on"}
    assert project.study["effects"][0]["knob"] == "-k3"

    project.run(routes=" ".join(f"{name}=[on|off]" for name in reversed(knobs)))
    assert project.new_builds() == []


@pytest.mark.parametrize(
    ("arguments", "devices"),
    [
        ((), 2),
        (("--resources", "gpu=1"), 1),
        pytest.param(("--resources", "gpu=4"), 2, marks=pytest.mark.thorough),
    ],
)
def test_no_device_is_shared(project, arguments, devices):
    project.env["CUDA_VISIBLE_DEVICES"] = "3,5"
    project.use_trtexec(build_s=1.5).run(*arguments, cores=4)
    calls = project.calls("build", "built")
    assert {call["device"] for call in calls} <= {"3", "5"}
    for device in "35":
        events = [call["event"] for call in calls if call["device"] == device]
        assert all(before != after for before, after in pairwise(events))
    running = most = 0
    for call in calls:
        running += 1 if call["event"] == "build" else -1
        most = max(most, running)
    assert most == devices


@pytest.mark.thorough
def test_flags_reach_trtexec_untouched(project):
    odd = "--shapes='a b':1x2 $(touch pwned) {x}"
    project.use_trtexec(odd)
    project.run(routes="-a=[on|off]")
    argv = next(call["argv"] for call in project.calls("build") if call["route"] == "-a=on")
    assert argv[:3] == ["--onnx=model.onnx", odd, "--setBuildRoute=-a=on"]
    assert [word.partition("=")[0] for word in argv[3:]] == ["--saveEngine", "--tuningResultFile"]
    assert not (project.folder / "pwned").exists()


@pytest.mark.thorough
def test_a_nan_loss_never_passes(project):
    project.use_trtexec(
        *REFERENCES, "--accuracyThreshold=1", factors={"-a=on": 0.5}, losses={"-a=on": math.nan}
    )
    project.run(routes="-a=[on|off]")
    assert project.statuses["-a=on"] == "inaccurate"
    assert project.study["verdict"] == "default"


@pytest.mark.thorough
def test_only_the_best_few_engines_are_kept(project):
    factors = {"-a=on": 0.9, "-b=on": 0.8, "-c=on": 0.7, "-d=on": 0.6}
    project.use_trtexec(factors=factors).run(search="full")
    assert len(project.trials) == 16
    assert len(project.stored("engines/*")) == 5  # the default, three more, the best single change


@pytest.mark.thorough
def test_all_engines_are_kept_on_request(project):
    project.use_trtexec(factors={"-a=on": 2}).run(keep_engines="all")
    assert len(project.stored("engines/*")) == 5
