"""What the console and the page say of the routes that did not win, of luck and of load."""

import pytest

from routetune.report.console import describe
from routetune.report.page.effects import effects
from routetune.space.route import Route
from routetune.study.folders import Results
from routetune.study.forgone import forgone
from routetune.study.results import publish_all
from routetune.study.trials import Trial
from tests.knobs import switches
from tests.report.studies import PAGE, study, trial
from tests.report.test_sections import of

A, B = {"-a": "on"}, {"-b": "on"}


def credit(speedup, **fields):
    plain = {"luck": None, "build_spread": None, "builds": 0, "replaced": False}
    return plain | {"speedup": speedup, "untested": {}, "unfinished": None} | fields


@pytest.mark.parametrize(
    "others, sentence",
    [
        ([], "No other was tried."),
        ([trial(A, status="skipped")], "No other was tried."),
        ([trial(A, status="failed")], "Every other that was tried failed."),
        ([trial(A, 11, "inaccurate")], "Every other that was tried failed or was inaccurate."),
        ([trial(A, 11), trial(B, status="failed")], "No other that worked is faster beyond noise."),
        ([trial(A, 11)], "No other that was tried is faster beyond noise."),
    ],
)
def test_the_default_wins_for_a_stated_reason(others, sentence):
    assert describe(study([trial({}, 10), *others])["study"]).splitlines()[0].endswith(sentence)


def judged(knob, ms, status="ok", reason="", fault=None, busy=False):
    record = {"accuracy": {"fault": fault}, "timing": {"busy": "a rival"} if busy else {}}
    route, loss = Route.of({knob: "on"} if knob else {}), 0.03 * (status != "ok")
    return Trial(route, status, reason, ms, 0.01, loss, eligible=not reason, record=record)


def said(*others, min_gain=None):
    default = judged(None, 10)
    barred = forgone(switches(3), [default, *others], default, default, min_gain)
    rows = [trial(t.route.as_dict(), 11, t.status) for t in others]
    busy = sum(one.busy for one in others)
    return describe(study([trial({}, 10), *rows], forgone=barred, busy_trials=busy)["study"])


def test_what_a_looser_limit_would_gain_is_told():
    wrong = judged("-k0", 1, "inaccurate", "it gives NaN", fault="NaN")
    text = said(wrong, judged("-k1", 5, "inaccurate", "its loss is over 0.01"), judged("-k2", 10))
    assert "The search saw a faster one, but it is not accurate enough." in text
    assert "-k1=on ran at 2.00x, but its loss is over 0.01." in text
    assert "a threshold above its loss of 0.03" in text
    assert "1.05x, but its gain is under min_gain of 0.1" in said(judged("-k0", 9.5), min_gain=0.1)
    assert "forgone" not in said(judged("-k0", 9.9, "inaccurate", "too lossy"))


def test_a_figure_from_a_busy_machine_is_not_held_out_as_a_gain():
    text = said(judged("-k0", 5, reason="the machine was busy", busy=True))
    assert "2.00x" not in text
    assert "on a machine that was busy" in text


def test_luck_and_an_unsteady_time_are_on_the_console_and_the_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lucky = study([trial({}, 10.5), trial(A, 10)], credited={}, credit=credit(1, luck=1.05))
    lucky["study"]["confirmation"]["race_ms"] = {Route.of(A).id: [18.7]}
    publish_all(Results(), [lucky], [])
    for text in (describe(lucky["study"]), PAGE.read_text()):
        assert "That is the luck of this build" in text
        assert "so the policy is the default route" in text
        assert "one engine took from 9.9 to 18.7 ms" in text


@pytest.mark.parametrize(
    "trials, rows",
    [
        ([trial(A, 6.35)], 1),
        ([trial(A, 8), trial(B, 9), trial(A | B, 7.2)], 2),
        ([trial(A, 8), trial(A | B | {"-c": "on"}, 7)], 1),
    ],
    ids=["one change", "two", "some never tried alone"],
)
def test_the_credited_effects_multiply_to_the_headline(trials, rows):
    verdict = {"speedup": 2.2, "speedup_interval": [2.1, 2.3], "credit": credit(2.2)}
    published = study([trial({}, 10), *trials], credited=trials[-1]["changes"], **verdict)
    shown = effects(of(published)).shown
    assert len(shown) == rows
    assert shown[0].ratio * (shown[1].ratio if rows > 1 else 1) == pytest.approx(1 / 2.2)
    assert all(effect.bounds[0] < effect.ratio < effect.bounds[1] for effect in shown)


def test_a_change_that_is_not_credited_is_not_shown_as_a_gain():
    trials = [trial({}, 10), trial(A, 8), trial(A | B, 7.7)]
    shown = effects(of(study(trials, credited=A, credit=credit(1.25)))).shown
    assert [(effect.changes, effect.clear) for effect in shown] == [(A, True), (B, False)]
