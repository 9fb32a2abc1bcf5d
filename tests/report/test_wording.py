"""The closing lines: what won in words, how to load it, and the next step."""

from pathlib import Path

import pytest

from routetune.measure.tolerance import TOO_FEW
from routetune.report.advice import next_step
from routetune.report.console import describe
from routetune.report.wording import phrase, sentences
from routetune.space.knobs import Knob
from routetune.space.precision import Layout, Operator, Part
from tests.report.studies import study, trial

KINDS = ["fp16", "int8", "int8_smooth", "int4_weights"]


def part(n):
    products = (
        Operator(f"-precision:{n}.{k}", "MatMul", f"y{n}{k}", 10 * n + k, KINDS, True)
        for k in (0, 1)
    )
    return Part(f"-precision:{n}", "", 2, list(products))


LAYOUT = Layout(KINDS, [part(n) for n in range(5)])
MIXED = {
    "-precision": "int8",
    **{"-precision:0": "keep", "-precision:4": "keep"},
    **{"-precision:1.0": "int8_smooth", "-precision:2.1": "int4_weights", "-spin": "off"},
}
SPIN = {"-spin": Knob("-spin", "on", ("on", "off"), "Let idle threads spin.")}


def test_a_winner_is_told_by_its_operators_and_settings():
    assert sentences(MIXED, LAYOUT, SPIN) == [
        "5 of the 10 heavy operators run in INT8, 1 with SmoothQuant.",
        "1 runs with INT4 weights.",
        "4 stay in FP32: the MatMul for 'y41', the MatMul for 'y40', the MatMul for 'y01' "
        "and 1 other.",
        "-spin is off, in place of on (Let idle threads spin).",
    ]
    assert sentences({"-precision": "fp16"}, LAYOUT, {}) == ["All 10 heavy operators run in FP16."]
    assert sentences({}, LAYOUT, {}) == []


def test_a_progress_line_has_words_where_the_route_is_long():
    words = "5 of 10 heavy operators in INT8, 1 with INT4 weights, -spin=off"
    assert phrase(MIXED, LAYOUT, {}) == words
    assert phrase({"-precision:3": "keep"}, LAYOUT, {"-precision": "int8"}).startswith("8 of 10")
    assert phrase({"-precision": "int8"}, LAYOUT, {}) == "-precision=int8"
    many = {f"-optimizer:Fusion{n:02}": "off" for n in range(22)}
    assert phrase(many, LAYOUT, {}).endswith("Fusion01=off and 20 more settings")


def test_the_closing_lines_name_the_loader_and_the_report():
    fields = {"backend": "onnxruntime", "engine": "results/m/best/model.onnx"}
    words = sentences(MIXED, LAYOUT, SPIN)
    done = study([trial({}, 10), trial(MIXED, 5)], in_words=words, **fields)
    text = describe(done["study"], None, Path("results/report.html"), done["loading"])
    assert "model.onnx" not in text and "-precision:" not in text
    for piece in (words[0], '"results/m/best/load.py"', "report    results/report.html"):
        assert piece in text
    del done["study"]["in_words"]  # as an earlier release published it
    assert "-precision:2.1=int4_weights" in describe(done["study"])


FORGONE = {"status": "inaccurate", "loss": 0.03, "speedup": 4.0, "reason": "it is off"}
FEW = {"threshold": 0.01, "lossy": True, "bound": {"most": 0.3}, "held_out": 8}


@pytest.mark.parametrize(
    ("fields", "step"),
    [
        ({"precision_needs": ["inputs", "threshold"]}, "(--inputs samples/) and an accuracy limit"),
        ({"precision_needs": ["threshold"]}, "It needs an accuracy limit"),
        ({"unfinished": "budget.builds ran out", "busy_trials": 1}, "(--builds) to carry on"),
        ({"forgone": FORGONE | {"reason": f"needs 100 {TOO_FEW}"}}, "too few cannot clear"),
        ({"busy_trials": 1, "forgone": FORGONE}, "on a quiet machine"),
        ({"accuracy": FEW}, "some hundreds of samples"),
        ({"forgone": FORGONE}, "loss of 0.03, raise --threshold well above it, for about 2.00x"),
        ({"forgone": FORGONE | {"loss": 0.009}, "accuracy": FEW | {"lossy": False}}, "less margin"),
        ({"accuracy": FEW | {"bound": None}}, "some hundreds of samples"),
        (
            {"forgone": FORGONE | {"loss": None}, "accuracy": FEW | {"held_out": 300}},
            "Ship results/model/best/",
        ),
    ],
)
def test_the_next_step_is_the_one_that_gains_most(fields, step):
    assert step in next_step(study([trial({}, 10), trial({"-a": "on"}, 5)], **fields)["study"])
