"""What the sections work out from the trials."""

import ast
from pathlib import Path

import pytest

from routetune.backends import BACKENDS
from routetune.report.page.axis import Axis
from routetune.report.page.causes import causes
from routetune.report.page.effects import effects
from routetune.report.page.scatter import progress, tradeoff
from routetune.report.page.study import Study
from routetune.report.page.subject import Input, Subject
from tests.report.studies import study, sweep, trial


def of(published):
    return Study(
        published["study"], published["trials"], Path("results/model"), published["loading"]
    )


def ratios(found):
    return {" ".join(effect.changes): effect.ratio for effect in found.shown if effect.clear}


def test_a_sweep_gives_back_the_effects_that_were_put_in():
    found = effects(of(sweep(512)))
    planted = {"-optimizer:switch_13": 0.5, "-optimizer:switch_12": 1.2}
    assert ratios(found) == pytest.approx(planted, rel=0.01)
    assert len(found.shown) + found.unclear == 9


def test_a_change_within_its_noise_or_with_wrong_outputs_does_not_matter():
    trials = [trial({}, 10), trial({"-a": "on"}, 10.5, noise=0.04)]
    trials += [trial({"-b": "on"}, 10.5, noise=0.01), trial({"-c": "on"}, 1, "inaccurate")]
    found = effects(of(study(trials)))
    assert (ratios(found), found.unclear) == ({"-b": pytest.approx(1.05)}, 1)


def test_the_winners_precision_joins_the_searchs_own_estimates():
    lowered = {"-precision": "int8", "-precision:1.0": "keep"}
    trials = [trial({}, 10), trial(lowered, 5), trial(lowered | {"-a": "on"}, 4)]
    estimates = [{"knob": "-a", "value": "on", "ratio": 0.81, "low": 0.7, "high": 0.9}]
    found = effects(of(study(trials, effects=estimates)))
    assert ratios(found) == pytest.approx({"-precision -precision:1.0": 0.5, "-a": 0.81})
    assert all(effect.chosen for effect in found.shown)


def test_only_routes_that_could_win_set_a_record():
    trials = [
        trial({}, 10, loss=-1e-16),
        trial({"-a": "on"}, 5, loss=0.004, round=3),
        trial({"-b": "on"}, 1, "inaccurate", loss=0.3),
        trial({"-c": "on", "-screened_part": "1"}, 2, eligible=False),
        trial({"-d": "on"}, status="skipped"),
        trial({"-e": "on"}, status="failed"),
        trial({"-f": "on"}, 8, loss=0.001, round=2),
        trial({"-g": "on"}, 9, loss=0.002, round=2),
    ]
    built, traded = progress(of(study(trials))), tradeoff(of(study(trials)))
    assert [(step.x, step.y) for step in built.steps] == [(1, 10), (5, 8), (7, 5)]
    assert [(step.x, step.y) for step in traded.steps] == [
        (traded.floor, 1),
        (1e-3, 1.25),
        (4e-3, 2),
    ]
    assert traded.floor < 1e-3 < traded.limit < traded.x.high


def test_failures_group_by_all_but_their_figures(here):
    reasons = [
        *(f"output 'y0' has a cos loss of {loss}, over 0.01" for loss in ("0.5", "1.2e+03", "2")),
        "output 'y1' has a cos loss of 0.5, over 0.01",
        *(f"trtexec exited with status {status}" for status in (1, 1, 3)),
        "The kernel does not compile:\nwarning: old\nerror: no float3\nmore",
    ]
    trials = [trial({}, 10), trial({"-b": "on"}, 10)]
    for number, reason in enumerate(reasons):
        changes = {"-a": "on", "-b": "on", "-n": str(number)}
        trials.append(trial(changes, status="failed", reason=reason))
    found = causes(of(study(trials)))
    assert [(len(cause.trials), cause.text) for cause in found] == [
        (3, "output 'y0' has a cos loss of …, over …"),
        (2, "trtexec exited with status 1"),
        (1, "output 'y1' has a cos loss of 0.5, over 0.01"),
        (1, "trtexec exited with status 3"),
        (1, "The kernel does not compile: error: no float3"),
    ]
    assert found[0].shared == {"-a": "on"}


def test_changes_that_fail_only_together_are_named(here):
    crashes, wrong = causes(of(sweep(512)))
    assert list(crashes.shared) == ["-optimizer:switch_10", "-optimizer:switch_9"]
    assert (wrong.status, wrong.shared) == ("inaccurate", {})


@pytest.mark.parametrize(
    "values", [[0], [3, 3], [1, 1.0001], [0.4, 1], [1, 5], [2.1, 10.6], [1e-30, 1e30], [0, 1e4]]
)
def test_an_axis_holds_its_values_and_has_a_few_ticks(values):
    axis = Axis.around(values)
    assert all(0 < axis.at(value) < 100 for value in values)
    assert all(0 <= axis.at(tick) <= 100 for tick in axis.ticks)
    assert 2 <= len(axis.ticks) <= 7


@pytest.mark.parametrize("backend", ["onnxruntime", "openvino", "tensorrt"])
def test_a_snippet_names_each_input_that_must_be_given(backend):
    name, shapes = 'say "\\\n\U0001f600', {"opt": [2, 3]}
    subject = Subject(
        inputs=[Input(name, "int64", shapes, False), Input("spare", "bool", {}, False)]
    )
    code = subject.snippet(BACKENDS[backend].loading(Path("best/engine"))["code"])
    tree = ast.parse(code)
    assert "spare" not in code and "{name: array}" not in code
    if backend == "tensorrt":  # its snippet has no call to fill in
        assert code.endswith(": int64 [2, 3]")
    else:
        assert ast.literal_eval(tree.body[-1].value.keys[0]) == name
