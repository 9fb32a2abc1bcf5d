import json
import math
import shutil
import sys
from pathlib import Path
from random import Random
from statistics import geometric_mean

import pytest

from routetune.cli.app import main
from routetune.files import write_json
from routetune.measure.shift import Shift, Timed
from tests.shipping.folders import ENVIRONMENT, deliver, deliver_as_the_first_release, timings

NEWER = {"environment": ENVIRONMENT | {"onnxruntime": "1.33.0"}}
WIDER = {"x": dict.fromkeys(("min", "opt", "max"), (8, 32))}


@pytest.fixture
def compare(tmp_path, monkeypatch, capsys):
    """Gives the exit status, the text and the JSON."""
    monkeypatch.chdir(tmp_path)
    deliver(Path("before/net/best"))

    def run(before="before", after="after"):
        outputs = []
        for more in ([], ["--json"]):
            monkeypatch.setattr(sys, "argv", ["routetune", "compare", before, after, *more])
            with pytest.raises(SystemExit) as ending:
                main()
            outputs.append(capsys.readouterr().out)
        return ending.value.code, outputs[0], json.loads(outputs[1] or "null")

    return run


@pytest.mark.parametrize(
    ("after", "status", "said"),
    [
        ({"ms": 1.02, "speedup": 1.96}, 0, "within noise"),
        ({"ms": 1.25, "speedup": 1.6}, 1, "0.80x the speed of before"),
        ({"ms": 0.5, "speedup": 4}, 0, "faster beyond noise"),
        # The same default engine has slowed alike, so it is the machine.
        ({"ms": 1.5}, 0, "beside the same default route"),
        # With another release or model, the default route is no yardstick.
        ({"ms": 1.5} | NEWER, 1, "1.32.0   "),
        ({"ms": 1.5, "model": "1" * 16}, 1, "The models differ"),
        ({"ms": 2, "shapes": {"x": {"min": (1, 32), "opt": (4, 32), "max": (64, 32)}}}, 1, "0.50x"),
        ({"ms": 2, "settings": {"values": {"steps": 8}}}, 1, "0.50x"),
        ({"ms": 1.5, "speedup": None}, 1, "not measured"),
        ({"ms": 1.04} | NEWER, 0, "within noise"),
        ({"ms": 1.2, "times_ms": timings(1.2, noise=0.3)} | NEWER, 0, "within noise"),
        ({"ms": 1.5, "search_ms": 1.0} | NEWER, 0, "within noise"),
        ({"ms": 3, "shapes": WIDER}, 3, "timed shapes differ: 4x32 before, and 8x32 after"),
        ({"ms": 3, "settings": {"objective": "p99"}}, 3, "the objectives differ"),
        ({"ms": 3, "settings": {"timing": {"mode": "cold"}}}, 3, "the timing modes differ"),
        ({"ms": 3, "busy": "others ran"}, 3, "the machine was busy after"),
        ({"loss": 0.009}, 0, "Nothing has regressed"),
        (
            {"loss": 0.02, "settings": {"accuracy": {"algorithm": "l2", "threshold": 0.1}}},
            1,
            "over the limit that held before, 0.01",
        ),
    ],
)
def test_only_a_regression_beyond_noise_exits_with_1(compare, after, status, said):
    deliver(Path("after/net/best"), **after)
    code, text, _ = compare()
    assert code == status and said in text, text


def test_the_knobs_that_changed_are_listed(compare):
    route = {f"-precision:{part}": "int8" for part in range(20)}
    deliver(Path("after/net/best"), route=route)
    _, text, found = compare()
    knobs = found["studies"][0]["knobs"]
    assert len(knobs) == 21 and knobs["-precision"] == ["int8", None]
    assert "9 more knobs" in text and "(default)" in text


def test_studies_pair_up_by_name_and_a_lost_one_is_no_pass(compare):
    deliver(Path("after/renamed/best"))
    assert compare()[2]["studies"][0]["names"] == ["net", "renamed"]
    deliver(Path("after/other/best"))
    code, text, found = compare()
    assert code == 3 and "In after, there is no study of that name." in text
    assert found["added"] == ["other", "renamed"]


def test_an_engine_that_outlasts_a_failed_run_is_not_that_runs_result(compare):
    deliver(Path("after/net/best"))
    failures = [{"name": "net", "error": "The model is cut off."}]
    write_json(Path("after/summary.json"), {"format": 1, "studies": [], "failures": failures})
    code, text, _ = compare()
    assert code == 3 and "its last run failed: The model is cut off." in text
    assert compare(after="after/net")[0] == 0


def test_an_engine_that_outlasts_a_stopped_run_is_not_that_runs_result(compare):
    deliver_as_the_first_release(Path("after"))
    summary = json.loads((path := Path("after/summary.json")).read_text())
    shutil.rmtree("after/net")
    deliver(Path("after/net/best"))
    summary["studies"][0]["confirmation"] = None
    write_json(path, summary)
    code, text, _ = compare()
    assert code == 3 and "its last run reached no verdict" in text


def test_a_loss_where_there_was_no_limit_is_no_pass(compare):
    deliver(Path("exact/net/best"), loss=1e-9, lossy=False, settings={"accuracy": {}})
    code, text, _ = compare("exact", "before")
    assert code == 3 and "now trades accuracy for speed" in text


def test_the_first_releases_results_and_a_summary_alone_compare(compare):
    best = deliver_as_the_first_release(Path("old"), ms=0.5)
    assert compare("old", "before")[0] == compare("old/summary.json", "before")[0] == 1
    shutil.copytree(best, "copy")
    code, text, _ = compare("copy", "before")
    assert code == 3 and "has its timings only in summary.json" in text


def test_what_is_no_result_is_refused(compare):
    assert compare(after="nowhere")[0] == "routetune: nowhere does not exist."
    Path("empty").mkdir()
    Path("other.json").write_text('{"failures": [1]}')
    assert "empty holds no results" in compare(after="empty")[0]
    assert "other.json holds no results" in compare(after="other.json")[0]


def test_the_interval_of_times_covers_equal_engines_and_sees_a_slower_one():
    random = Random(0)

    def run(ms):
        state = ms * math.exp(random.gauss(0, 0.015))
        times = [state * math.exp(random.gauss(0, 0.05)) for _ in range(6)]
        return Timed(geometric_mean(times), times, None)

    def alarms(ms):
        return sum(Shift.of_times(run(1), run(ms)).interval[1] < 1 for _ in range(200))

    assert alarms(1) <= 5 and alarms(1.3) >= 195
