"""All of the page can be read on paper, on a phone and by keyboard, and its links arrive."""

import pytest

from routetune.files import write_json
from routetune.space.route import spell
from tests import models
from tests.report.paper import squeezed, text_of
from tests.report.studies import INDICES, choice, mixed, policy, prepared, study, trial, trial_file
from tests.workflow.test_onnx_models import QUICK

LONG = {f"-optimizer:AVeryLongNameOfAFusionThatDoesNotFitOnAPhone{n}": "off" for n in range(18)}
TENSOR = "/encoder/layer.11/attention/output/dense/MatMul_output_0"
REASON = "output 'last_hidden_state' has a cos loss of 0.5, over 0.01, and most in its last row"
SHAPES = {f"past_key_values.{n}.key": [1, 12, 128, 64 + n] for n in range(10)}
# Text that sticks out of the page, or out of a box that would hide or scroll it.
CUT_OFF = """[...document.querySelectorAll('main *:not(svg, svg *)')].filter(node =>
    node.getBoundingClientRect().right > document.documentElement.clientWidth + 1
    || getComputedStyle(node).overflow != 'visible' && node.tagName != 'INPUT'
        && (node.scrollWidth > node.clientWidth + 1 || node.scrollHeight > node.clientHeight + 1)
).map(node => node.outerHTML.slice(0, 80))"""
FOCUS = "document.activeElement"


def crowded(name):
    """A study with more of everything than the screen shows at first."""
    trials = [trial({}, 10, loss=0.0), trial(LONG, 5, loss=0.00013)]
    trials += [trial({"-n": f"v{n}"}, 4, "inaccurate", loss=0.5, reason=REASON) for n in range(22)]
    trials.append(trial(LONG | {"-last": name}, status="failed", reason="crashed"))
    write_json(trial_file(name, 24), {"log_tail": f"the last words of {name}"})
    prepared(name, SHAPES, model=f"{name}.onnx")
    kept = choice("operator", "keep", operator="MatMul", output=TENSOR, knob="-precision:0.0")
    low = choice("operator", "int8", operator="Gemm", output="logits", knob="-precision:0.1")
    return study(trials, name, policy=policy(choice("part", "keep", [kept, low])))


def test_paper_has_what_is_folded_filtered_or_on_a_later_page(show):
    page = show(crowded("first"), crowded("second"))
    page.type("#trials-first input", "crashed")
    screen = page.run("document.body.innerText")
    printed = text_of(page.pdf())
    for name in ("first", "second"):
        for text in (spell(LONG | {"-last": name}), f"the last words of {name}", f"{name}.onnx"):
            assert squeezed(text) in printed
    for text in (TENSOR, "logits", "-n=v21", "1x12x128x73", "0.00013", "Loss1.30e-4"):
        assert printed.count(text) >= 2, text
    assert printed.count(squeezed(REASON)) >= 2 * 22
    assert page.run("document.body.innerText") == screen


@pytest.mark.parametrize(("media", "width"), [("screen", 390), ("screen", 920), ("print", 703)])
def test_nothing_is_cut_off(show, media, width):
    """703 pixels is A4 within the page's margins."""
    page = show(crowded("a-name-without-spaces" + "_" * 40), mixed(), width=width)
    page.each("details", "node.open = true")
    page.call("Emulation.setEmulatedMedia", media=media)
    try:
        assert page.run(CUT_OFF) == []
    finally:
        page.call("Emulation.setEmulatedMedia", media="")


def test_the_keyboard_alone_opens_everything(show):
    page = show(crowded("model"), width=390, height=300)
    wanted = ["-last=model", "the last words of model", "logits", "1x12x128x73", *list(LONG)[-1:]]
    assert not any(text in page.run("document.body.innerText") for text in wanted)
    assert TENSOR in page.run("document.body.innerText")
    assert page.texts("[title]") == []
    page.type(".trials input", "24")
    page.run(f"{FOCUS}.blur(), getSelection().collapse(document.body)")
    for _ in range(100):
        page.press("Tab")
        if page.run(f"{FOCUS}.matches('details:not([open]) > summary')"):
            page.press("Enter")
        if not page.texts("details:not([open])"):
            break
    assert all(text in page.run("document.body.innerText") for text in wanted)


def test_a_link_unfolds_its_study_and_then_scrolls_each_time(show):
    names = ["first", "100% é"]
    page = show(*map(mixed, names))
    top = "Math.round(document.querySelectorAll('.study')[1].getBoundingClientRect().top)"
    for _ in range(2):
        page.run("document.querySelectorAll('.study')[1].open = false, scrollTo(0, 0)")
        page.each(".comparison a", "node.focus()")
        page.press("Enter")
        assert page.each(".study", "node.open") == [True, True]
        assert 0 <= page.run(top) <= 20
        assert page.run(f"{FOCUS}.parentNode.id") == "study-100% é"
    page.run("location.hash = '#100%'")
    page.run("new Promise(done => setTimeout(done))")


def test_a_trial_is_found_by_the_number_that_the_page_cites(show):
    page = show(crowded("model"))
    for words, found in (("2", ["2"]), ("Trial 24", ["24"]), ("#1, 24", ["1", "24"])):
        page.type(".trials input", words)
        assert page.texts(INDICES) == found
    page.click(".causes details:last-of-type > div > a:only-of-type")
    assert page.texts(INDICES) == ["24"]
    page.click(".loading a")
    assert page.texts(INDICES) == ["1"]


def test_each_count_of_the_verdict_is_that_of_its_filter(show):
    trials = [trial({}, 10), trial({"-a": "on"}, 9, eligible=False, reason="a limit failed")]
    trials.append(trial({"-screened_part": "1"}, 9, eligible=False))
    trials.append(trial({"-token": "on"}, status="failed", reason="it broke, and is inaccurate"))
    trials.append(trial({"-b": "on"}, 5, "inaccurate"))
    page = show(study(trials))
    assert page.texts(".builds a") == ["3 ok", "1 failed", "1 inaccurate"]
    for place, found in enumerate((["0", "1", "2"], ["3"], ["4"]), 1):
        page.click(f".builds a:nth-child({place})")
        assert page.texts(INDICES) == found
    page.type(".trials input", "one part")
    assert page.texts(".trials td:nth-child(3)") == ["ok one part"]


def test_only_changes_with_an_effect_are_said_to_have_mattered(show):
    trials = [trial({}, 10), *(trial({f"-slow{n}": "on"}, 11 + n) for n in range(11))]
    trials += [trial({"-a": "on"}, 8), trial({"-a": "on", "-idle": "on"}, 7.999)]
    page = show(study(trials))
    figures = page.texts(".knobs > table .n")
    assert (len(figures), figures[0]) == (10, "-20.0%")
    assert page.texts(".knobs details .n") == ["+10.0%", "+20.0%"]
    assert page.texts(".knobs .idle .chip") == ["-idle=on"]


def test_precision_is_the_engines_where_the_policy_has_less(show):
    known = {"type": "Conv", "weights": 9, "kinds": ["int8"], "dynamic": False}
    operators = [known | {"knob": f"-precision:0.{n}", "tensor": f"t{n}"} for n in range(2)]
    part = {"knob": "-precision:0", "signature": "", "nodes": 2, "operators": operators}
    prepared("model", {"x": [1]}, {"kinds": ["int8"], "parts": [part]})
    saved = [
        choice("operator", "keep", knob=one["knob"], output=one["tensor"]) for one in operators
    ]
    won = trial({"-precision": "int8", "-precision:0.1": "keep"}, 5)
    page = show(study([trial({}, 10), won], policy=policy(choice("part", "keep", saved))))
    assert page.texts(".high summary") == ["1 of 2 operators stayed in high precision"]
    assert page.texts(".high td") == ["t1", "", "keep", "-precision:0.1"]


def test_a_workload_without_onnx_inputs_is_told_by_its_own_keys(show):
    prepared("model", {}, trtexec=["trtexec", "--onnx=/home/bob/m.onnx", "--shapes=x:1x3"], seed=1)
    page = show(mixed())
    assert page.texts(".subject pre") == [
        'trtexec: ["trtexec", "--onnx=…/m.onnx", "--shapes=x:1x3"]'
    ]


@pytest.mark.thorough
def test_a_real_run_of_several_studies_prints_each_with_its_inputs(project, tab, monkeypatch):
    models.save(models.cnn(), project.folder / "cnn.onnx")
    models.save(models.embedding(), project.folder / "text.onnx")
    lengths = {"min": "1x4", "opt": "2x16", "max": "4x64"}
    text = {"model": "text.onnx", "shapes": {"ids": lengths, "mask": lengths}}
    project.run(model=["cnn.onnx", text], budget={"builds": 3}, timing=QUICK)
    page = tab.open(project.results / "report.html", width=390)
    assert page.texts(".comparison small") == [
        *("cnn.onnx: x 1x16x8x8", "text.onnx: ids 2x16, mask 2x16")
    ]
    printed = text_of(page.pdf())
    assert squeezed("int64 2x16 1x4 to 4x64") in printed
    for row in project.trials:
        assert squeezed(row["changes"]) in printed and squeezed(row["reason"]) in printed
    page.each("details", "node.open = true")
    assert page.run(CUT_OFF) == page.complaints == []
    monkeypatch.chdir(project.folder)
    shapes = []
    for code in page.each(".code pre", "node.textContent"):
        exec(code, names := {})
        shapes.append(names["session"].run(None, names["inputs"])[0].shape)
    assert shapes == [(1, 16, 8, 8), (2, 16, 4)]
